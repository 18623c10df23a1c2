#include "cli/changes/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "config/state.h"
#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/finish.h"
#include "sandbox/workspace/summary.h"
#include "sandbox/workspace/workspace.h"

enum {
    PROBLEM_LIMIT = 20,
    BINDINGS_LIMIT = 1024 * 1024,
};

/* The nearest folder at or above this one in which a run has been made, to be freed; or null. */
static char *find_working_folder(const char *state, const char *here)
{
    char *folder = copy_string(here);
    while (folder && !storage_exists(state, folder)) {
        char *parent = folder[1] ? path_parent(folder) : NULL;
        free(folder);
        folder = parent;
    }
    return folder;
}

static void add_set(struct session *session, const char *set)
{
    if (tree_type(session->storage.root, PATH("/held/%s", set)))
        WORDS_ADD(&session->sets, set);
}

static bool open_storage(struct session *session, const char *state, const char *folder,
                         struct error *error)
{
    struct storage *storage = &session->storage;
    if (!state_read_seed(state, session->masker.seed, error) || !workspace_take_rights(error) ||
        !storage_open(state, folder, session->masker.seed, storage, error))
        return false;
    session->has_storage = true;
    finish_abandoned(storage);
    session->lock = storage_lock(storage, "/", true);
    SCOPED_STRING review = storage_review_set(session->name);
    if (!session->name)
        add_set(session, DEFAULT_SET);
    add_set(session, review);
    bool ok = !tree_type(storage->root, BINDINGS_FILE) ||
              tree_read(storage->root, BINDINGS_FILE, BINDINGS_LIMIT, &session->bindings, error);
    session->masker.bindings = buffer_slice(&session->bindings);
    return ok && (session->host = tree_open_root("/", error)) >= 0;
}

bool session_open(struct session *session, const struct arguments *arguments, struct error *error)
{
    session->storage.root = session->lock = session->host = -1;
    if (session->name && !is_review_name(session->name))
        arguments_fail(arguments, REVIEW_NAME_ADVICE);
    SCOPED_STRING here = getcwd(NULL, 0);
    if (!here)
        return error_system(error, "cannot find the current folder");
    for (int i = arguments->next; i < arguments->count; i++) {
        const char *operand = arguments->items[i];
        if (!operand[0] ||
            (operand[0] == '-' && strcmp(arguments->items[arguments->next - 1], "--") != 0))
            arguments_fail(arguments, "\"%s\" is no path; flags come before paths", operand);
        SCOPED_STRING joined = format_string("%s/%s", operand[0] == '/' ? "" : here, operand);
        SCOPED_STRING path = path_normalize(joined);
        WORDS_ADD(&session->operands, operand);
        WORDS_ADD(&session->paths, path);
    }
    session->is_matched = allocate(session->paths.count + 1);

    SCOPED_STRING state = NULL;
    if (!state_folder_find(&state, error))
        return false;
    SCOPED_STRING folder = state ? find_working_folder(state, here) : NULL;
    return !folder || open_storage(session, state, folder, error);
}

int session_close(struct session *session, bool ok, const struct error *error)
{
    words_report("", &session->notes);
    words_free(&session->paths);
    words_free(&session->operands);
    words_free(&session->sets);
    free(session->is_matched);
    buffer_free(&session->bindings);
    descriptor_close(&session->host);
    descriptor_close(&session->lock);
    storage_close(&session->storage);
    return command_finish(ok, error);
}

/* A run that is still going counts once it has changed something. */
static bool counts(const struct storage *storage, const char *checkpoint, bool *is_running)
{
    *is_running = tree_type(storage->root, PATH("/runs/%s", path_name(checkpoint)));
    SCOPED(changes_close) struct changes changes = NO_CHANGES;
    struct error ignored;
    return !*is_running || (changes_open(storage->root, checkpoint, false, &changes, &ignored) &&
                            !changes_are_empty(&changes));
}

char *session_find_checkpoint(const struct session *session, bool *is_running)
{
    SCOPED(words_free) struct words paths = {0};
    if (session->has_storage)
        storage_list(&session->storage, "/checkpoints", &paths);
    unsigned passed = 0;
    for (size_t i = paths.count; i-- > 0;) {
        if (counts(&session->storage, paths.items[i], is_running) && passed++ == session->back)
            return copy_string(paths.items[i]);
    }
    return NULL;
}

bool session_check_not_back(const struct session *session, struct error *error)
{
    return !session->back ||
           error_set(error, "no run that far back has a checkpoint; try a smaller --back");
}

static bool is_named(struct session *session, const struct change *change)
{
    bool is_found = session->paths.count == 0;
    for (size_t i = 0; i < session->paths.count; i++) {
        bool matches = path_is_within(change->path, session->paths.items[i]) ||
                       (change->kind == CHANGE_SETTING &&
                        strcmp(change->name, session->operands.items[i]) == 0);
        session->is_matched[i] |= matches;
        is_found |= matches;
    }
    return is_found;
}

void session_select(struct session *session, struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = changes->items[i];
        bool is_selected = !change_is_void(change) && is_named(session, change);
        change->outcome = is_selected ? OUTCOME_PENDING : OUTCOME_UNSELECTED;
    }
}

bool session_check_matched(const struct session *session, const char *what, struct error *error)
{
    for (size_t i = 0; i < session->paths.count; i++) {
        if (!session->is_matched[i])
            return error_set(error, "%s: there is no %s; `keyhole diff --stat` lists what there is",
                             session->operands.items[i], what);
    }
    return true;
}

size_t session_report_problems(const struct session *session, const struct changes *changes,
                               const char *conflict)
{
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (change->outcome < OUTCOME_CONFLICT || count++ >= PROBLEM_LIMIT)
            continue;
        SCOPED(buffer_free) struct buffer label = {0};
        change_label(&label, change, session->storage.working_folder);
        report("left %s as it is: %s", buffer_string(&label),
               change->outcome == OUTCOME_FAILED ? change->problem : conflict);
    }
    if (count > PROBLEM_LIMIT)
        report("and %zu more", count - PROBLEM_LIMIT);
    return count;
}

void session_note_other_reviews(struct session *session)
{
    SCOPED(words_free) struct words paths = {0};
    if (session->has_storage)
        storage_list(&session->storage, "/held", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *set = path_name(paths.items[i]);
        if (strchr(set, '-') && !words_have(&session->sets, set))
            words_add_format(&session->notes, "changes are held under --name %s",
                             strchr(set, '-') + 1);
    }
}

size_t count_outcomes(const struct changes *changes, enum outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++)
        count += changes->items[i]->outcome == outcome;
    return count;
}
