/* One function per command. argv[0] is the command's name; the result is the exit status. */
#pragma once

#include "lib/base/error.h"

enum exit_status {
    EXIT_FINE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,        /* bad usage or policy */
    EXIT_RUN_FAILED = 125, /* any failure of `run` or `exec` itself */
};

/* Reports the error unless `ok`, and gives the exit status. */
static inline int command_finish(bool ok, const struct error *error)
{
    if (!ok)
        report("%s", error->message);
    return ok ? EXIT_FINE : EXIT_FAILED;
}

int command_run(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_homes(int argc, char **argv);
int command_publish(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_apply(int argc, char **argv);
int command_discard(int argc, char **argv);
int command_undo(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_approve(int argc, char **argv);
int command_allow(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_verify(int argc, char **argv);
int command_log(int argc, char **argv);
int command_init(int argc, char **argv);
int command_check(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_env(int argc, char **argv);
int command_ca(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_login(int argc, char **argv);
int command_logout(int argc, char **argv);
int command_ticket(int argc, char **argv);
int command_gateway(int argc, char **argv);
