#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/installation.h"
#include "config/state.h"
#include "credentials/ca/stored.h"
#include "lib/base/file.h"

static const char help[] =
    "usage: keyhole ca [--ca-cert FILE]...\n"
    "       keyhole ca --prepare | --switch | --revert | --retire\n"
    "\n"
    "Prints the certificates that clients of `keyhole serve` must trust, as PEM. Without\n"
    "--ca-cert that is the generated CA, which is made on first use and rotated in three steps.\n"
    "\n" ANCHORS_HELP "  --prepare            make the next CA; `ca` and `env` then give both\n"
    "  --switch             sign with the next CA, from the next reload or start of `serve`\n"
    "  --revert             undo --switch\n"
    "  --retire             stop giving out the old CA, and delete its key\n"
    "\n"
    "examples:\n"
    "  keyhole ca > keyhole-ca.pem\n"
    "  keyhole ca --ca-cert old.crt --ca-cert new.crt > both.pem\n"
    "  keyhole ca --prepare > both.pem\n"
    "  keyhole ca --switch > both.pem && keyhole reload\n";

struct step {
    const char *flag;
    bool (*take)(const char *state_folder, struct error *error);
    const char *advice;
};

static const struct step steps[] = {
    {"--prepare", stored_prepare,
     "the next CA is ready; once every client trusts both, run `keyhole ca --switch`"},
    {"--switch", stored_switch,
     "switched; run `keyhole reload` to sign with the new CA, and then `keyhole ca --retire`"},
    {"--revert", stored_revert,
     "run `keyhole reload` to sign with the old CA; the next one is kept"},
    {"--retire", stored_retire, "one CA is left; give it to clients in place of both"},
};

static bool take_step_flag(const struct step **step, struct arguments *arguments)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        bool is_given = false;
        if (!arguments_switch(arguments, steps[i].flag, &is_given))
            continue;
        if (*step)
            arguments_fail(arguments, "take one step at a time, so that clients can follow");
        *step = &steps[i];
        return true;
    }
    return false;
}

static bool take_step(const struct step *step, struct error *error)
{
    char *state = state_folder(error);
    bool ok = state && step->take(state, error);
    if (ok)
        report("%s", step->advice);
    free(state);
    return ok;
}

int command_ca(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    struct installation installation = {0};
    const struct step *step = NULL;
    while (arguments_next(&arguments)) {
        if (!installation_take_certificate(&installation, &arguments) &&
            !take_step_flag(&step, &arguments))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    if (step && installation.certificate_count)
        arguments_fail(&arguments,
                       "%s is for the generated CA; to rotate your own, replace its "
                       "files and reload",
                       step->flag);

    struct error error;
    struct buffer pem = {0};
    bool ok = (!step || take_step(step, &error)) &&
              installation_read_anchors(&installation, &pem, &error) &&
              descriptor_write_all(STDOUT_FILENO, buffer_slice(&pem), &error);
    buffer_free(&pem);
    return command_finish(ok, &error);
}
