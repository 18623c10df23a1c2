/*
 * How long one decision takes among 100 rules and among 100,000, and against the hardest patterns.
 * Build it without sanitizers.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "config/policy.h"
#include "lib/url/url.h"
#include "policy/decision.h"
#include "policy/path.h"

#define FEW 100
#define MANY 100000
#define ROUNDS 9
#define ROUND_SECONDS 0.02

/* A # stands for a rule's number. */
static const struct shape {
    const char *name;
    const char *rule;
    const char *url;
} shapes[] = {
    {"distinct hosts", "h#.example.com/repos/**", "https://h#.example.com/repos/a/issues"},
    {"one host", "example.com/repos/r#/**", "https://example.com/repos/r#/issues"},
    {"one wildcard", "*.example.com/repos/r#/**", "https://a.example.com/repos/r#/issues"},
    {"one host, after a *", "example.com/repos/*/r#", "https://example.com/repos/a/r#"},
    {"one host, after a **", "example.com/**/r#", "https://example.com/repos/a/r#"},
    {"one host, before a *", "example.com/pkg#-*.tgz", "https://example.com/pkg#-1.2.3.tgz"},
    {"one host, ending a *", "example.com/*-r#.tgz", "https://example.com/pkg-r#.tgz"},
};

struct question {
    struct url url;
    struct request request;
};

static void put_numbered(struct buffer *text, const char *form, size_t number)
{
    struct slice before;
    struct slice after;
    slice_cut(slice_of(form), '#', &before, &after);
    buffer_printf(text, "%.*s%zu%.*s", SLICE_PRINT(before), number, SLICE_PRINT(after));
}

/* Empties the text. */
static struct policy *load(struct buffer *text)
{
    struct policy_source source = {
        .name = SLICE("bench"), .file = SLICE("bench.yaml"), .text = buffer_slice(text)};
    struct error error;
    struct policy *policy = policy_parse(&source, &error);
    if (!policy)
        fatal("%s", error.message);
    buffer_free(text);
    return policy;
}

/* Empties the text. */
static void pose(struct buffer *text, struct arena *arena, struct question *question)
{
    struct slice url = arena_copy(arena, buffer_slice(text));
    struct slice rest = slice_drop(url, strlen("https://"));
    REQUIRE(url_parse(url, &question->url) == REFUSAL_NONE);
    question->request = (struct request){.destination = &question->url.destination,
                                         .method = SLICE("GET"),
                                         .target = slice_drop(rest, slice_find(rest, '/'))};
    buffer_free(text);
}

static double processor_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median, going round the questions. */
static void measure(const struct policy *policy, const struct question *questions, size_t count)
{
    double times[ROUNDS];
    size_t next = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = processor_seconds();
        double seconds = 0;
        size_t done = 0;
        while (seconds < ROUND_SECONDS) {
            for (size_t goal = 2 * done + 1; done < goal; done++)
                REQUIRE(!policy_decide(policy, &questions[next++ % count].request).refusal);
            seconds = processor_seconds() - start;
        }
        times[round] = seconds / (double)done * 1e9;
    }
    qsort(times, ROUNDS, sizeof *times, compare_times);
    printf("%16.0f", times[ROUNDS / 2]);
}

/* With requests for a hundred of the rules; and then, if there are more, for all, out of order. */
static void measure_shape(const struct shape *shape, size_t count)
{
    struct buffer text = {0};
    buffer_printf(&text, "allow:\n");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "- '");
        put_numbered(&text, shape->rule, i);
        buffer_printf(&text, "'\n");
    }
    struct policy *policy = load(&text);
    struct arena arena = {0};
    struct question *questions = arena_array(&arena, count, sizeof *questions);
    for (size_t i = 0; i < count; i++) {
        put_numbered(&text, shape->url, i * 61813 % count);
        pose(&text, &arena, &questions[i]);
    }
    measure(policy, questions, FEW);
    if (count > FEW)
        measure(policy, questions, count);
    arena_free(&arena);
    policy_free(policy);
}

/* Each segment of the path starts a match that fails only at the pattern's end. */
static void measure_pattern(size_t pattern_length, size_t path_length)
{
    struct buffer text = {0};
    buffer_printf(&text, "allow: example.com/**");
    for (size_t length = strlen("/**/b/**"); length < pattern_length; length += 2)
        buffer_printf(&text, "/a");
    buffer_printf(&text, "/b/**");
    struct policy *policy = load(&text);

    struct arena arena = {0};
    struct question question;
    buffer_printf(&text, "https://example.com");
    for (size_t length = strlen("/b"); length < path_length; length += 2)
        buffer_printf(&text, "/a");
    buffer_printf(&text, "/b");
    pose(&text, &arena, &question);
    measure(policy, &question, 1);
    arena_free(&arena);
    policy_free(policy);
}

int main(void)
{
    printf("%-24s%16s%16s%16s\n", "ns a decision", "100 rules", "100 of 100,000", "all hit");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        printf("%-24s", shapes[i].name);
        measure_shape(&shapes[i], FEW);
        measure_shape(&shapes[i], MANY);
        printf("\n");
    }
    printf("\n%-24s%16s%16s%16s\n", "one rule, a path of", "2 KiB", "4 KiB", "8 KiB");
    for (size_t pattern = 16; pattern <= PATH_PATTERN_LIMIT; pattern *= 8) {
        printf("pattern of %-13zu", pattern);
        for (size_t path = PATH_LIMIT / 4; path <= PATH_LIMIT; path *= 2)
            measure_pattern(pattern, path);
        printf("\n");
    }
    return 0;
}
