#include <errno.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/verify/probe.h"
#include "lib/base/memory.h"
#include "lib/base/program.h"
#include "lib/base/spelling.h"
#include "sandbox/guest/init.h"
#include "sandbox/runner/runner.h"
#include "sandbox/runner/shim.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* null for what only keyhole itself starts */
};

static const struct command commands[] = {
    {"run", command_run, "run a command in a sandbox whose only way out is the proxy"},
    {"ps", command_ps, "list the running sandboxes"},
    {"exec", command_exec, "run another command in a running sandbox"},
    {"publish", command_publish, "open a running sandbox's server on localhost"},
    {"diff", command_diff, "show what the last run changed, and what is held"},
    {"apply", command_apply, "put held changes into the folder"},
    {"discard", command_discard, "drop held changes"},
    {"undo", command_undo, "put back what the last run changed"},
    {"homes", command_homes, "list and remove the homes that sandboxes keep"},
    {"serve", command_serve, "run the proxy for clients that you start yourself"},
    {"allow", command_allow, "add rules to a running sandbox, and save them if you like"},
    {"approve", command_approve, "answer the requests that `ask` rules hold"},
    {"reload", command_reload, "have running instances read their policies again"},
    {"verify", command_verify, "start a sandbox, probe it, and say what holds"},
    {"log", command_log, "show, follow or sum up the audit log"},
    {"init", command_init, "write a starter policy"},
    {"check", command_check, "validate a policy, and warn about risky rules"},
    {"explain", command_explain, "say what a policy decides for a URL, offline"},
    {"env", command_env, "print the variables that a client of `serve` needs"},
    {"ca", command_ca, "print the certificate of `serve`'s CA"},
    {"secret", command_secret, "store, list, remove and import secrets"},
    {"login", command_login, "log in to ChatGPT, GitHub or an MCP server, and store the tokens"},
    {"logout", command_logout, "remove a stored login"},
    {"ticket", command_ticket, "issue and revoke the tickets that clients of `serve` present"},
    {"gateway", command_gateway, "remove the nftables table that `serve --gateway` leaves"},
    {"internal-shim", sandbox_shim_main, NULL},
    {GUEST_COMMAND, guest_init_main, NULL},
    {PROBE_COMMAND, probe_main, NULL},
};

static void print_usage(FILE *output)
{
    (void)fputs("usage: keyhole COMMAND [OPTION...]\n       keyhole --version\n\n", output);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].summary)
            (void)fprintf(output, "  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    (void)fputs("\n`keyhole COMMAND --help` lists a command's options. See also keyhole(1).\n"
                "\n"
                "examples:\n"
                "  keyhole run -- claude\n"
                "  keyhole run --preset anthropic --preset github-write -- claude\n"
                "  keyhole log --denied\n",
                output);
}

static int reject_command(const char *name)
{
    struct spelling spelling = {.written = slice_of(name)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].summary)
            spelling_offer(&spelling, slice_of(commands[i].name));
    }
    spelling_offer(&spelling, SLICE("--help"));
    spelling_offer(&spelling, SLICE("--version"));
    if (spelling.nearest.length > 0)
        report("unknown command \"%s\"; did you mean '%.*s'?", name, SLICE_PRINT(spelling.nearest));
    else
        report("unknown command \"%s\"; see keyhole --help", name);
    return EXIT_USAGE;
}

/* `keyhole help COMMAND` is `keyhole COMMAND --help`. */
static int show_help(char *name)
{
    if (!name) {
        print_usage(stdout);
        return EXIT_FINE;
    }
    char flag[] = "--help";
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].summary && strcmp(name, commands[i].name) == 0)
            return commands[i].run(2, (char *[]){name, flag, NULL});
    }
    return reject_command(name);
}

static int dispatch(int argc, char **argv)
{
    struct slice name = slice_of(argv[0]);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (slice_is(name, commands[i].name))
            return commands[i].run(argc, argv);
    }
    if (slice_is(name, "--version")) {
        (void)puts("keyhole " KEYHOLE_VERSION);
        return EXIT_FINE;
    }
    if (slice_is(name, "--help") || slice_is(name, "-h") || slice_is(name, "help"))
        return show_help(argv[1]);
    return reject_command(argv[0]);
}

int main(int argc, char **argv)
{
    program_init();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }

    int status = dispatch(argc - 1, argv + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_FINE) {
        report("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return status;
}
