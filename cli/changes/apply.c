/* keyhole apply and keyhole discard: the two ends of a held change. */
#include "sandbox/workspace/apply.h"

#include <stdlib.h>

#include "cli/changes/session.h"
#include "cli/commands.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/finish.h"
#include "sandbox/workspace/summary.h"

static const char apply_help[] =
    "usage: keyhole apply [FLAG]... [PATH]...\n"
    "\n"
    "Puts held changes into the folder: all of them, or those at these paths. A git setting\n"
    "may be named by its key. Read them with `keyhole diff` first, since programs on the host\n"
    "act on them. A file that you have changed since stays as it is.\n"
    "\n" NAME_HELP
    "  --force              overwrite such a file too; `keyhole undo` brings yours back\n"
    "\n"
    "examples:\n"
    "  keyhole apply\n"
    "  keyhole apply .vscode/tasks.json remote.origin.url\n";

static const char discard_help[] =
    "usage: keyhole discard [FLAG]... [PATH]...\n"
    "\n"
    "Drops held changes for good: all of them, or those at these paths. A git setting may be\n"
    "named by its key.\n"
    "\n" NAME_HELP "\n"
    "examples:\n"
    "  keyhole discard\n"
    "  keyhole discard .envrc\n";

enum {
    SET_LIMIT = 2,
    ID_LIMIT = 64,
};

struct decision {
    struct session session;
    bool is_applying;
    bool is_forced;
    struct changes sets[SET_LIMIT];
    bool has_effect;
    size_t done; /* of the changes that are worth listing */
    size_t left;
};

/* What a run held joins that run's checkpoint, so that one `undo` takes back both. */
static bool open_checkpoint(struct decision *decision, struct changes *checkpoint, char **path,
                            struct error *error)
{
    struct session *session = &decision->session;
    const struct changes *last = &decision->sets[session->sets.count - 1];
    bool is_running = false;
    *path = session_find_checkpoint(session, &is_running);
    SCOPED(buffer_free) struct buffer run = {0};
    struct error ignored;
    if (!*path || is_running || !tree_read(last->folder, LAST_RUN_FILE, ID_LIMIT, &run, &ignored) ||
        strcmp(buffer_string(&run), path_name(*path)) != 0) {
        SCOPED_STRING id = storage_new_id();
        free(*path);
        *path = format_string("/checkpoints/%s", id);
    }
    return changes_open(session->storage.root, *path, true, checkpoint, error) &&
           tree_write(last->folder, LAST_RUN_FILE, slice_of(path_name(*path)), error);
}

static bool apply_sets(struct decision *decision, struct error *error)
{
    struct session *session = &decision->session;
    SCOPED(changes_close) struct changes checkpoint = NO_CHANGES;
    SCOPED_STRING path = NULL;
    if (!open_checkpoint(decision, &checkpoint, &path, error))
        return false;
    for (size_t i = 0; i < session->sets.count; i++) {
        apply_changes(&(struct application){&decision->sets[i], &checkpoint, session->host,
                                            &session->masker, false, decision->is_forced,
                                            &session->notes});
        decision->left +=
            session_report_problems(session, &decision->sets[i], "it has changed on the host too");
    }
    if (changes_are_empty(&checkpoint))
        tree_remove(session->storage.root, path);
    return true;
}

static bool drop_settled(struct decision *decision, struct changes *held, struct error *error)
{
    for (size_t i = 0; i < held->count; i++) {
        struct change *change = held->items[i];
        if (change->is_dropped || change->outcome == OUTCOME_UNSELECTED ||
            change->outcome >= OUTCOME_CONFLICT)
            continue;
        decision->done += change_is_worth_listing(change) && change->kind != CHANGE_INDEX;
        decision->has_effect = true;
        if (!changes_drop(held, change, error))
            return false;
    }
    return true;
}

static bool decide(struct decision *decision, struct error *error)
{
    struct session *session = &decision->session;
    size_t count = session->sets.count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok =
            storage_open_held(&session->storage, session->sets.items[i], &decision->sets[i], error);
        session_select(session, &decision->sets[i]);
    }
    ok = ok && session_check_matched(session, "held change", error) &&
         (!decision->is_applying || !count || apply_sets(decision, error));
    for (size_t i = 0; i < count; i++) {
        ok = ok && drop_settled(decision, &decision->sets[i], error);
        storage_close_held(&session->storage, session->sets.items[i], &decision->sets[i]);
    }
    if (decision->has_effect)
        report("%s %zu change%s", decision->is_applying ? "applied" : "discarded",
               size_max(decision->done, 1), decision->done > 1 ? "s" : "");
    else if (ok && !decision->left)
        report("nothing is held");
    if (!count)
        session_note_other_reviews(session);
    return ok && (!decision->left ||
                  error_set(error, "what was left is still held; see `keyhole diff`, then "
                                   "`keyhole discard` or `keyhole apply --force`"));
}

static int run_command(int argc, char **argv, bool is_applying)
{
    struct decision decision = {.is_applying = is_applying, .sets = {NO_CHANGES, NO_CHANGES}};
    struct arguments arguments = {argc, argv, is_applying ? apply_help : discard_help,
                                  .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_value(&arguments, "--name", &decision.session.name) &&
            !(is_applying && arguments_switch(&arguments, "--force", &decision.is_forced)))
            arguments_reject(&arguments);
    }
    struct error error;
    bool ok = session_open(&decision.session, &arguments, &error) && decide(&decision, &error);
    return session_close(&decision.session, ok, &error);
}

int command_apply(int argc, char **argv)
{
    return run_command(argc, argv, true);
}

int command_discard(int argc, char **argv)
{
    return run_command(argc, argv, false);
}
