/* One walk through each shared folder, before the command starts. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/files/walk.h"
#include "sandbox/workspace/masks.h"
#include "sandbox/workspace/prepare.h"
#include "sandbox/workspace/rules.h"

struct search {
    struct plan *plan;
    struct watches *watches;
    struct findings *findings;
    const char *layer;
    struct table foreign_folders;
};

/*
 * The kernel cannot copy up a file whose owner or group our user namespace does not map. To ask
 * every file for those would double the search, so only the top and such folders are asked.
 */
static void note_owner(struct search *search, const struct walk_item *item)
{
    struct slice folder = slice_bytes(item->path, strlen(item->path) - strlen(item->name) - 1);
    struct stat status;
    if ((item->type != DT_DIR && !slice_is(folder, search->layer) &&
         !table_get(&search->foreign_folders, folder)) ||
        fstatat(item->folder, item->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (status.st_uid == geteuid() && status.st_gid == getegid()) ||
        !path_find_folder(&search->plan->lists[PLAN_WRITABLE], item->path) ||
        faccessat(item->folder, item->name, W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0)
        return;
    struct words *foreign = &search->findings->foreign;
    WORDS_ADD(foreign, item->path);
    if (item->type == DT_DIR)
        table_put(&search->foreign_folders, slice_of(foreign->items[foreign->count - 1]), foreign);
}

static bool note_link(struct search *search, const struct walk_item *item, struct error *error)
{
    struct plan *plan = search->plan;
    SCOPED_STRING end = masks_apply_to(plan, item->path) ? realpath(item->path, NULL) : NULL;
    bool ok = true;
    if (end && path_find_folder(&plan->lists[PLAN_LAYERS], end) &&
        tree_type(plan->host, end) == S_IFREG && !rules_match(plan, PLAN_REVEAL, end)) {
        WORDS_ADD(&search->findings->keys, end);
        ok = plan_add(plan, PLAN_LINKED_KEYS, end, error) &&
             rules_add_held(plan, PLAN_HELD, item->path, error);
    }
    return ok && (!rules_name_held(plan, item->path) ||
                  rules_add_held(plan, PLAN_HELD, item->path, error));
}

static enum walk_answer visit(void *context, const struct walk_item *item, struct error *error)
{
    struct search *search = context;
    struct plan *plan = search->plan;
    struct findings *findings = search->findings;
    if (rules_hide(plan, item->path)) {
        WORDS_ADD(&findings->hidden, item->path);
        return WALK_AROUND;
    }
    if (strcmp(item->name, ".git") == 0) {
        words_add(&findings->trees, slice_bytes(item->path, strlen(item->path) - strlen("/.git")));
        return WALK_AROUND;
    }
    note_owner(search, item);
    if (item->type == DT_DIR)
        watches_add(search->watches, plan->host, item->path, EVENT_HOST);
    else if (item->type == DT_LNK)
        return note_link(search, item, error) ? WALK_ON : WALK_FAILED;
    else if (item->type == DT_REG && masks_apply_to(plan, item->path))
        WORDS_ADD(&findings->keys, item->path);
    else if (strcmp(item->name, "HEAD") == 0)
        WORDS_ADD(&findings->heads, item->path);
    return WALK_ON;
}

bool prepare_search(struct plan *plan, struct watches *watches, struct findings *findings,
                    struct error *error)
{
    const struct words *layers = &plan->lists[PLAN_LAYERS];
    struct search search = {plan, watches, findings, .layer = NULL};
    bool ok = true;
    for (size_t i = 0; ok && i < layers->count; i++) {
        search.layer = layers->items[i];
        watches_add(watches, plan->host, search.layer, EVENT_HOST);
        SCOPED_DESCRIPTOR folder = path_open(plan->host, search.layer, O_PATH | O_DIRECTORY);
        ok = walk(folder, search.layer, visit, &search, error);
    }
    table_free(&search.foreign_folders);
    words_sort(&findings->trees);
    words_sort(&findings->keys);
    return ok;
}
