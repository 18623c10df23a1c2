/* keyhole undo: puts back what the last run changed, or, if that has been done, the run's work. */

#include "cli/changes/session.h"
#include "cli/commands.h"
#include "sandbox/workspace/apply.h"
#include "sandbox/workspace/summary.h"

static const char help[] =
    "usage: keyhole undo [FLAG]... [PATH]...\n"
    "\n"
    "Puts back what the last run in this folder changed: its files, branches and index, or only\n"
    "these paths. What you have changed since stays as it is. Run it again to take the undo\n"
    "back. Held changes never reached the folder; `keyhole discard` drops those.\n"
    "\n" BACK_HELP
    "  --force              overwrite files that you have changed since; a second undo\n"
    "                       brings yours back\n"
    "\n"
    "examples:\n"
    "  keyhole undo\n"
    "  keyhole undo notes.txt src/\n";

/* In a checkpoint, once an undo has run to its end. Only then can there be one to take back. */
#define UNDONE_FILE "/undone"

static size_t count_listed(const struct changes *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        count += change->outcome == OUTCOME_DONE && change->kind != CHANGE_INDEX &&
                 change_is_worth_listing(change);
    }
    return size_max(count, 1);
}

/* The folder's state decides the direction, so an undo that was killed simply resumes. */
static bool undo(struct session *session, struct changes *checkpoint, bool is_forced,
                 struct error *error)
{
    struct application application = {checkpoint, NULL,      session->host,  &session->masker,
                                      true,       is_forced, &session->notes};
    session_select(session, checkpoint);
    if (!session_check_matched(session, "change of that run's", error))
        return false;
    apply_changes(&application);
    if (!count_outcomes(checkpoint, OUTCOME_DONE) && !count_outcomes(checkpoint, OUTCOME_FAILED) &&
        tree_type(checkpoint->folder, UNDONE_FILE)) {
        application.is_backwards = false;
        /* Only what is as it was before the run: the rest is the user's, as has just been found. */
        for (size_t i = 0; i < checkpoint->count; i++) {
            if (checkpoint->items[i]->outcome == OUTCOME_NOT_NEEDED)
                checkpoint->items[i]->outcome = OUTCOME_PENDING;
        }
        apply_changes(&application);
    }
    size_t problems = session_report_problems(session, checkpoint, "you have changed it since");
    size_t count = count_listed(checkpoint);
    if (count_outcomes(checkpoint, OUTCOME_DONE)) {
        report(application.is_backwards
                   ? "undid %zu change%s; the same command again takes that back"
                   : "took the undo back: %zu change%s of the run's again",
               count, count == 1 ? "" : "s");
        if (!tree_write(checkpoint->folder, UNDONE_FILE, SLICE(""), error))
            return false;
    } else if (!problems) {
        report("there is nothing to undo");
    }
    return !problems || error_set(error, "not all could be put back; see `keyhole diff`");
}

int command_undo(int argc, char **argv)
{
    struct session session = {0};
    bool is_forced = false;
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_number(&arguments, "--back", 0, CHECKPOINT_LIMIT - 1, &session.back) &&
            !arguments_switch(&arguments, "--force", &is_forced))
            arguments_reject(&arguments);
    }
    struct error error;
    struct changes checkpoint = NO_CHANGES;
    bool is_running = false;
    bool ok = session_open(&session, &arguments, &error);
    SCOPED_STRING path = ok ? session_find_checkpoint(&session, &is_running) : NULL;
    if (path && is_running)
        ok = error_set(&error, "that run is still going; end it first");
    ok = ok &&
         (path ? changes_open(session.storage.root, path, true, &checkpoint, &error)
               : session_check_not_back(&session, &error)) &&
         undo(&session, &checkpoint, is_forced, &error);
    changes_close(&checkpoint);
    return session_close(&session, ok, &error);
}
