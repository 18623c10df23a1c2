#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/run/bindings.h"
#include "lib/base/file.h"
#include "sandbox/workspace/keys/bindings.h"
#include "tests/unit/support/policy_text.h"

static const uint8_t seed[POLICY_SEED_SIZE] = {1};

/* Whether each secret is known by name, and FILE by its value. */
static void check_bindings(const struct policy *policy, bool without_secrets)
{
    struct store_access store = {.key = -1, .may_prompt = true};
    struct buffer bytes = {0};
    struct bindings bindings;
    struct error error;
    assert_true(run_make_bindings(policy, seed, &store, without_secrets, &bytes, &error));
    assert_true(bindings_read(buffer_slice(&bytes), seed, &bindings));
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        assert_slice(bindings_find_name(&bindings, secret->name), secret->placeholder.data);
    }
    assert_slice(bindings_find_value(&bindings, SLICE("filed")),
                 without_secrets ? "" : policy->secrets[0].placeholder.data);
    buffer_free(&bytes);
}

static void only_regular_files_are_read_and_no_helper_runs(UNUSED void **state)
{
    char folder[] = "/tmp/keyhole-bindings-XXXXXX";
    struct error error;
    assert_true(mkdtemp(folder) && chdir(folder) == 0 && setenv("XDG_STATE_HOME", folder, 1) == 0);
    assert_true(file_replace("./file", SLICE("filed\n"), 0600, &error));
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int fifo = open("pipe", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    assert_int_equal(write(fifo, "piped", 5), 5);

    char *text = format_string("secrets:\n"
                               "  FILE: {file: %s/file, to: [a.example.com]}\n"
                               "  PIPE: {file: %s/pipe, to: [b.example.com]}\n"
                               "  GONE: {file: %s/gone, to: [c.example.com]}\n"
                               "  HELPER: {command: [/bin/touch, %s/ran], to: [d.example.com]}\n"
                               "  UNSTORED: {to: [e.example.com]}\n",
                               folder, folder, folder, folder);
    struct policy *policy = policy_from_text(text);
    check_bindings(policy, false);
    check_bindings(policy, true);

    char left[8];
    assert_int_equal(read(fifo, left, sizeof left), 5);
    /* The folder is empty after these, so the helper did not run. */
    assert_true(unlink("file") == 0 && unlink("pipe") == 0 && rmdir(folder) == 0);
    descriptor_close(&fifo);
    policy_free(policy);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_regular_files_are_read_and_no_helper_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
