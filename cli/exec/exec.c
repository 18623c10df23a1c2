/* keyhole exec: a second command in a running sandbox. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/exec/relay.h"
#include "cli/instances/sandboxes.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "sandbox/files/path.h"

enum {
    /* Bytes of the program's name that go to the log. Encoded, they fit in a request. */
    LOGGED_LENGTH = 1024,
};

static const char help[] =
    "usage: keyhole exec [--sandbox NAME] -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs another command in a running sandbox, with the same files, network, variables and\n"
    "limits. It gets a terminal if standard input and output are one, and ends when the run does.\n"
    "\n"
    "  --sandbox NAME       as `keyhole ps` lists it (default: the one that runs in this folder)\n"
    "\n"
    "The exit status is the command's, or 125 if keyhole itself failed.\n"
    "\n"
    "examples:\n"
    "  keyhole exec -- bash\n"
    "  keyhole exec --sandbox app-1a2b3c -- npm test\n";

/* Returns the channel to the command's monitor, or -1. */
static int request_channel(struct instance *instance, const char *program, struct error *error)
{
    SCOPED(buffer_free) struct buffer encoded = {0};
    encode_percent(&encoded, slice_take(slice_of(program), LOGGED_LENGTH));
    return instance_call_for_descriptor(
        instance, json_pack("{ssss}", "command", "exec", "program", buffer_string(&encoded)),
        error);
}

static int reach_sandbox(const char *name, struct launch *launch, struct error *error)
{
    bool is_complete = false;
    SCOPED(instances_close) struct instances instances = {0};
    if (!instances_open(&instances, name, error) ||
        !sandboxes_gather(&instances, &is_complete, error))
        return -1;
    SCOPED_STRING here = getcwd(NULL, 0);
    struct instance *instance = sandboxes_choose(&instances, here ? here : "/", error);
    if (!instance)
        return -1;
    SCOPED_STRING folder = sandboxes_folder(instance);
    if (here && path_is_within(here, folder))
        words_set(&launch->environment, SLICE("PWD"), slice_of(here));
    return request_channel(instance, launch->command.items[0], error);
}

/* This terminal may be of another kind than the run's. */
static void describe_terminal(struct words *environment)
{
    static const char *const names[] = {"TERM", "COLORTERM"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value)
            words_set(environment, slice_of(names[i]), slice_of(value));
    }
}

static bool run_command(int channel, struct launch *launch, struct job_result *result,
                        struct error *error)
{
    struct streams streams;
    bool ok = streams_open(&streams, channel, error);
    if (streams.master >= 0)
        describe_terminal(&launch->environment);
    ok = ok && relay_run(channel, &streams, launch, result, error);
    streams_close(&streams);
    if (!ok && !error->message[0])
        error_format(error, "the sandbox has ended, or has killed the command's parent");
    return ok;
}

int command_exec(int argc, char **argv)
{
    const char *name = NULL;
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_RUN_FAILED};
    while (arguments_next(&arguments)) {
        if (!arguments_once(&arguments, "--sandbox", &name, ""))
            arguments_reject(&arguments);
    }
    if (arguments.next >= argc)
        arguments_fail(&arguments, "no command to run");
    SCOPED(launch_free) struct launch launch = {0};
    for (int i = arguments.next; i < argc; i++)
        WORDS_ADD(&launch.command, argv[i]);

    struct error error;
    struct job_result result = {0};
    SCOPED_DESCRIPTOR channel = reach_sandbox(name, &launch, &error);
    if (channel < 0 || !run_command(channel, &launch, &result, &error)) {
        report("%s", error.message);
        return EXIT_RUN_FAILED;
    }
    if (result.exec_errno)
        report("%s: %s", argv[arguments.next],
               result.exec_errno == ENOENT ? "not found in the sandbox"
                                           : strerror(result.exec_errno));
    return result.status;
}
