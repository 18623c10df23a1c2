/* keyhole verify: starts real sandboxes, probes them, and says what holds. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/verify/checks.h"
#include "lib/base/encoding.h"
#include "policy/isolation.h"

static const char help[] =
    "usage: keyhole verify [FLAG]...\n"
    "\n"
    "Starts a sandbox as `run` would in this folder, probes it, and says what holds. All of it\n"
    "happens in a network of its own with no link, so no probe leaves the machine.\n"
    "\n" POLICY_OPTIONS_HELP "  --share PATH, --share-rw PATH, --env NAME[=VALUE]\n"
    "                       as for `run`\n"
    "  --isolation KIND, --emulate, --kernel FOLDER\n"
    "                       as for `run`; the probes then run under that kernel\n"
    "  --json               print one JSON object\n"
    "\n"
    "The exit status is 1 if a check fails or the sandbox does not start.\n"
    "\n"
    "examples:\n"
    "  keyhole verify\n"
    "  keyhole verify -c policy.yaml --share ~/data --json\n"
    "  keyhole verify --isolation gvisor\n";

struct verify {
    struct policy_options policy_options;
    struct words run_flags;
    const char *isolation;
    const char *kernel_folder;
    struct stage_runner runner;
    bool emulates;
    bool json;
};

struct result {
    bool passed;
    struct error failure;
};

static void read_flags(struct verify *verify, int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        int first = arguments.next - 1;
        const char *value = NULL;
        if (arguments_switch(&arguments, "--json", &verify->json) ||
            arguments_value(&arguments, "--isolation", &verify->isolation) ||
            arguments_value(&arguments, "--kernel", &verify->kernel_folder) ||
            arguments_switch(&arguments, "--emulate", &verify->emulates))
            continue;
        if (!policy_options_take(&verify->policy_options, &arguments) &&
            !arguments_value(&arguments, "--share", &value) &&
            !arguments_value(&arguments, "--share-rw", &value) &&
            !arguments_value(&arguments, "--env", &value))
            arguments_reject(&arguments);
        for (int i = first; i < arguments.next; i++)
            WORDS_ADD(&verify->run_flags, argv[i]);
    }
    arguments_end(&arguments);
    if (verify->isolation &&
        !isolation_parse(slice_of(verify->isolation), &verify->runner.isolation))
        arguments_fail(&arguments, "--isolation takes " ISOLATION_CHOICES);
    /* The runs have a state folder of their own, so they would not find this folder's policy. */
    policy_options_use_remembered(&verify->policy_options);
    for (size_t i = 0; i < verify->policy_options.found.count; i++)
        WORDS_ADD(&verify->run_flags, "-c", verify->policy_options.found.items[i]);
}

/* The sandboxes with policies of our own get the user's runner too. `run` judges the choice. */
static void choose_runner(struct verify *verify, const struct policy *policy)
{
    struct stage_runner *runner = &verify->runner;
    if (!verify->isolation)
        runner->isolation = policy->isolation;
    WORDS_ADD(&runner->flags, "--isolation", isolation_name(runner->isolation));
    if (verify->emulates)
        WORDS_ADD(&runner->flags, "--emulate");
    if (!verify->kernel_folder)
        return;
    /* They start in other folders. */
    SCOPED_STRING absolute = realpath(verify->kernel_folder, NULL);
    WORDS_ADD(&runner->flags, "--kernel", absolute ? absolute : verify->kernel_folder);
}

static bool read_policy(struct verify *verify, struct error *error)
{
    const struct policy_options *options = &verify->policy_options;
    /* `run` reads it again, and would find a pipe empty. */
    for (size_t i = 0; i < options->file_count; i++) {
        const char *file = options->files[i];
        struct stat status;
        if (stat(file, &status) == 0 && S_ISFIFO(status.st_mode))
            return error_set(error, "%s is a pipe; `verify` needs the policy in a file", file);
    }
    SCOPED(loaded_policy_free) struct loaded_policy loaded = {0};
    if (!policy_load(options, NULL, &loaded, error))
        return false;
    choose_runner(verify, loaded.policy);
    return true;
}

/* A signal ends the checks early, and takes effect once the scratch files are gone. */
static bool run_checks(const struct verify *verify, struct result *results, struct error *error)
{
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    sigaddset(&held, SIGHUP);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    sigprocmask(SIG_BLOCK, &held, &before);

    struct stage stage = {0};
    bool ok =
        stage_open(&stage, &verify->policy_options, &verify->run_flags, &verify->runner, error);
    for (size_t i = 0; ok && i < checks_count(verify->runner.isolation); i++) {
        results[i].passed = checks[i].holds(&stage, &results[i].failure);
        ok = stage_may_go_on(error);
    }
    stage_close(&stage); /* before a held signal can end the process */
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}

static void write_table(struct buffer *output, const struct result *results, size_t check_count)
{
    int width = 0;
    for (size_t i = 0; i < check_count; i++)
        width = (int)size_max((size_t)width, strlen(checks[i].name));
    for (size_t i = 0; i < check_count; i++) {
        buffer_printf(output, "%-*s  %s  %s\n", width, checks[i].name,
                      results[i].passed ? "pass" : "FAIL", checks[i].claim);
        if (results[i].passed)
            continue;
        buffer_printf(output, "%-*s        but ", width, "");
        encode_printable(output, slice_of(results[i].failure.message));
        buffer_put_u8(output, '\n');
    }
}

static void write_verdict(struct buffer *output, bool ok, const struct error *failure)
{
    buffer_printf(output, "\"ok\":%s,\"error\":", ok ? "true" : "false");
    if (failure)
        encode_json_string(output, slice_of(failure->message));
    else
        buffer_append(output, SLICE("null"));
}

/* With a `failure` to start, there are no results. */
static void write_json(struct buffer *output, enum isolation isolation, bool passed,
                       const struct error *failure, const struct result *results)
{
    buffer_put_u8(output, '{');
    write_verdict(output, passed, failure);
    buffer_printf(output, ",\"isolation\":\"%s\",\"checks\":[", isolation_name(isolation));
    for (size_t i = 0; !failure && i < checks_count(isolation); i++) {
        buffer_printf(output, "%s{\"name\":\"%s\",\"claim\":", i ? "," : "", checks[i].name);
        encode_json_string(output, slice_of(checks[i].claim));
        buffer_put_u8(output, ',');
        write_verdict(output, results[i].passed, results[i].passed ? NULL : &results[i].failure);
        buffer_put_u8(output, '}');
    }
    buffer_append(output, SLICE("]}\n"));
}

static bool verify_and_print(const struct verify *verify)
{
    struct error error;
    size_t check_count = checks_count(verify->runner.isolation);
    struct result *results = allocate(check_count * sizeof *results);
    bool ran = run_checks(verify, results, &error);
    bool passed = ran;
    for (size_t i = 0; i < check_count; i++)
        passed = passed && results[i].passed;

    SCOPED(buffer_free) struct buffer output = {0};
    if (!ran)
        report("%s", error.message);
    else if (verify->emulates)
        report("whatever passes, qemu does not count software emulation as a security boundary");
    if (verify->json)
        write_json(&output, verify->runner.isolation, passed, ran ? NULL : &error, results);
    else if (ran)
        write_table(&output, results, check_count);
    (void)fputs(buffer_string(&output), stdout);
    free(results);
    return passed;
}

int command_verify(int argc, char **argv)
{
    struct verify verify = {0};
    read_flags(&verify, argc, argv);
    struct error error;
    int status = EXIT_USAGE;
    if (read_policy(&verify, &error))
        status = verify_and_print(&verify) ? EXIT_FINE : EXIT_FAILED;
    else
        report("%s", error.message);
    words_free(&verify.run_flags);
    words_free(&verify.runner.flags);
    policy_options_free(&verify.policy_options);
    return status;
}
