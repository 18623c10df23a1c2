/*
 * How fast one core scrubs a stream with secrets loaded.  usage: bench-scrub [FILE]...
 * Each file, repeated, is measured after the built-in inputs. Build it without sanitizers.
 */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "broker/scrub/scanner.h"
#include "lib/base/arena.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

#define INPUT_SIZE ((size_t)16 * 1024 * 1024)
#define WRITE_SIZE ((size_t)16 * 1024) /* a TLS record */
#define ROUNDS 5
#define LONG_SHAPES 4 /* the first so many have 40 bytes or more */

/* The shapes of common keys. */
static const struct {
    const char *prefix;
    size_t length;
} shapes[] = {
    {"sk-ant-api03-", 108}, {"sk-proj-", 164}, {"ghp_", 40},   {"github_pat_", 93}, {"AKIA", 20},
    {"xoxb-", 56},          {"glpat-", 26},    {"ya29.", 220}, {"npm_", 40},        {"", 32},
};

/* Each input is pieces drawn at random, so that branches cannot be learnt. */
static const char prose[] =
    "the |of |and |a |to |in |is |that |it |was |for |on |with |as |river |morning |between |"
    "government |nevertheless, |understanding |said. |well-known |people |\"Yes,\" |there.\n";
static const char json[] =
    "{\"id\":1234567,|\"type\":\"content_block_delta\",|\"index\":0,|\"ok\":true},\n|"
    "\"text\":\"Here is the plan.\\n\\nFirst, read it\",|\"created_at\":\"2024-05-01T12:00:00Z\",|"
    "\"user\":{\"login\":\"someone\"},|\"score\":0.8731,|\"labels\":[],|\"state\":\"open\",|"
    "\"url\":\"https://api.example.com/repos/a/b\",|\"title\":\"Fix the build on ARM\",";
static const char source[] =
    "    if (count > limit) {\n|        return false;\n|    }\n|}\n\n|#include <stdio.h>\n|"
    "static void send_request(struct exchange *exchange)\n{\n|    size_t length = 0;\n|"
    "    /* The caller owns it. */\n|    buffer_append(&output, request->target);\n|"
    "    for (size_t i = 0; i < count; i++)\n|    exchange_forward_to_origin(exchange, head);\n";

static void fill_from_pieces(struct buffer *input, const char *list)
{
    struct slice pieces[32];
    uint32_t count = 0;
    struct slice rest = slice_of(list);
    while (count < COUNT_OF(pieces) && slice_next(&rest, '|', &pieces[count]))
        count++;
    while (buffer_length(input) < INPUT_SIZE) {
        uint16_t choices[1024];
        randombytes_buf(choices, sizeof choices);
        for (size_t i = 0; count && i < COUNT_OF(choices); i++)
            buffer_append(input, pieces[choices[i] % count]);
    }
}

static void fill_at_random(struct buffer *input, size_t size)
{
    randombytes_buf(buffer_reserve(input, size), size);
    buffer_commit(input, size);
}

/* The first `count` shapes. With `odd_ending`, the last secret ends in that text. */
static struct scrubber *load_secrets(size_t count, const char *odd_ending)
{
    struct arena arena = {0};
    struct scrub_value values[COUNT_OF(shapes)];
    for (size_t i = 0; i < count; i++) {
        struct buffer noise = {0};
        struct buffer value = {0};
        fill_at_random(&noise, shapes[i].length);
        buffer_append(&value, slice_of(shapes[i].prefix));
        encode_base64(&value, buffer_slice(&noise));
        buffer_truncate(&value, shapes[i].length);
        if (i + 1 == count)
            buffer_append(&value, slice_of(odd_ending));
        values[i] = (struct scrub_value){arena_copy(&arena, buffer_slice(&value)), i};
        buffer_free(&noise);
        buffer_free(&value);
    }
    struct error error;
    struct scrubber *scrubber = scrubber_new(values, count, &error);
    if (!scrubber)
        fatal("%s", error.message);
    arena_free(&arena);
    return scrubber;
}

static double processor_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double gigabytes_a_second(const struct scrubber *scrubber, struct slice input)
{
    struct scrub_hits hits = {0};
    struct scanner scanner = {.scrubber = scrubber, .hits = &hits};
    double start = processor_seconds();
    for (struct slice rest = input; rest.length; rest = slice_drop(rest, WRITE_SIZE))
        scanner_write(&scanner, slice_take(rest, WRITE_SIZE));
    scanner_flush(&scanner, (struct slice){0});
    double seconds = processor_seconds() - start;
    REQUIRE(scanner.passed == input.length && hits.count == 0);
    scanner_free(&scanner);
    return (double)input.length / seconds / 1e9;
}

static int compare_rates(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median for each set of secrets, and empties the input. */
static void measure(const char *name, struct buffer *input)
{
    static const struct {
        size_t count;
        const char *odd_ending;
    } columns[] = {{LONG_SHAPES, NULL},
                   {COUNT_OF(shapes), NULL},
                   {COUNT_OF(shapes), "!x"},
                   {COUNT_OF(shapes), " x"}};
    printf("%-24s", name);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        struct scrubber *scrubber = load_secrets(columns[i].count, columns[i].odd_ending);
        double rates[ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++)
            rates[round] = gigabytes_a_second(scrubber, buffer_slice(input));
        qsort(rates, ROUNDS, sizeof *rates, compare_rates);
        printf("%14.2f", rates[ROUNDS / 2]);
        scrubber_free(scrubber);
    }
    printf("\n");
    buffer_free(input);
}

static void measure_blobs(void)
{
    struct buffer noise = {0};
    struct buffer input = {0};
    fill_at_random(&noise, INPUT_SIZE / 4 * 3);
    encode_base64(&input, buffer_slice(&noise));
    measure("base64", &input);
    for (struct slice rest = buffer_slice(&noise); rest.length; rest = slice_drop(rest, 45)) {
        encode_base64(&input, slice_take(rest, 45));
        buffer_append(&input, SLICE("\\n"));
    }
    measure("base64 lines in JSON", &input);
    encode_percent(&input, slice_take(buffer_slice(&noise), INPUT_SIZE / 8));
    measure("percent escapes", &input);
    measure("random bytes", &noise);
}

static void measure_file(const char *path)
{
    struct buffer contents = {0};
    struct buffer input = {0};
    struct error error;
    if (!file_read(path, BUFFER_LIMIT / 4, &contents, &error))
        fatal("%s", error.message);
    if (buffer_length(&contents) == 0)
        fatal("%s is empty", path);
    while (buffer_length(&input) < INPUT_SIZE)
        buffer_append(&input, buffer_slice(&contents));
    buffer_free(&contents);
    measure(path, &input);
}

int main(int count, char **arguments)
{
    static const char *const texts[][2] = {{"prose", prose}, {"JSON", json}, {"source", source}};
    REQUIRE(sodium_init() >= 0);
    printf("%-24s%14s%14s%14s%14s\n", "GB/s", "four tokens", "ten tokens", "one has a !",
           "one has a gap");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct buffer input = {0};
        fill_from_pieces(&input, texts[i][1]);
        measure(texts[i][0], &input);
    }
    measure_blobs();
    for (int i = 1; i < count; i++)
        measure_file(arguments[i]);
    return 0;
}
