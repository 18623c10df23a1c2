/* Counts the instructions of a search, by stepping through it in a child. No clock is read. */
#include <signal.h>
#include <sodium.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "broker/scrub/patterns.h"
#include "lib/base/memory.h"
#include "tests/unit/support/unit.h"

#define KEY "sk-Test0123456789abcdefghijklmnopqrstuvwxyzABCDEFGH"

enum {
    LEAD = 40, /* so that strides fall within the guess */
    TEXT_SIZE = 160,
};

static size_t count_instructions(const struct scrubber *scrubber, struct slice text)
{
    pid_t child = fork();
    if (child == 0) {
        struct buffer masked = {0};
        struct scrub_hits hits = {0};
        REQUIRE(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && kill(getpid(), SIGSTOP) == 0);
        scrubber_mask(scrubber, text, text.length, &masked, &hits);
        _exit(0);
    }
    size_t count = 0;
    int status = 0;
    for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); count++)
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
    assert_int_equal(status, 0);
    return count;
}

/*
 * Whether some window falls into a pattern's bucket. That costs a few instructions, and happens by
 * chance to right and wrong guesses alike, as the scrubber's random key decides.
 */
static bool meets_a_bucket(const struct scrubber *scrubber, struct slice text)
{
    bool meets = false;
    uint64_t hash = 0;
    for (size_t i = 0; i < text.length; i++) {
        hash = pattern_roll(scrubber, WINDOW_ORDERS - 1, hash, text.data[i]);
        meets |= scrubber->buckets[pattern_bucket(hash)] != 0;
    }
    return meets;
}

/* For a text that has the key's bytes from `first` up to `end` in their places. */
static size_t cost_of_guess(size_t first, size_t end, bool with_sieve)
{
    static char text[TEXT_SIZE];
    memset(text, '.', sizeof text);
    memcpy(text + LEAD + first, &KEY[first], end - first);
    size_t count = 0;
    for (size_t attempt = 0; attempt < 100 && count == 0; attempt++) {
        struct error error;
        struct scrubber *scrubber = scrubber_new(&(struct scrub_value){SLICE(KEY), 0}, 1, &error);
        assert_non_null(scrubber->sieve);
        if (!with_sieve) {
            sieve_free(scrubber->sieve);
            scrubber->sieve = NULL;
        }
        if (!meets_a_bucket(scrubber, slice_bytes(text, sizeof text)))
            count = count_instructions(scrubber, slice_bytes(text, sizeof text));
        scrubber_free(scrubber);
    }
    assert_int_not_equal(count, 0);
    return count;
}

static void expect_equal_costs(bool with_sieve)
{
    const size_t length = sizeof KEY - 1;
    const size_t guesses[][2] = {
        {0, 8}, {0, 24}, {0, 40}, {0, length - 1}, {20, length - 1}, {length - 15, length},
    };
    size_t usual = cost_of_guess(0, 0, with_sieve);
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        assert_int_equal(cost_of_guess(guesses[i][0], guesses[i][1], with_sieve), usual);
}

static void the_work_does_not_depend_on_how_much_of_a_key_is_guessed(UNUSED void **state)
{
    expect_equal_costs(true);
}

static void nor_does_it_without_a_sieve(UNUSED void **state)
{
    expect_equal_costs(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_work_does_not_depend_on_how_much_of_a_key_is_guessed),
        cmocka_unit_test(nor_does_it_without_a_sieve),
    };
    REQUIRE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
