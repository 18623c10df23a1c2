#include "sandbox/workspace/plan.h"

#include <fcntl.h>
#include <stdlib.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/journal.h"
#include "sandbox/workspace/tree.h"

#define FORMAT "keyhole-run 1"
#define TEMPORARY_PREFIX ".keyhole-"

static void read_record(void *context, struct reader *record)
{
    struct plan *plan = context;
    enum plan_list list = reader_choice(record, PLAN_LIST_COUNT);
    struct slice item = reader_string(record);
    words_add(&plan->lists[list], item);
    if (list == PLAN_BINDINGS) {
        record->failed |= !decode_base64(&plan->bindings, item);
        plan->masker.bindings = buffer_slice(&plan->bindings);
    }
}

static void forget(struct plan *plan)
{
    descriptor_close(&plan->journal);
    for (size_t i = 0; i < PLAN_LIST_COUNT; i++)
        words_free(&plan->lists[i]);
    buffer_free(&plan->bindings);
    plan->masker.bindings = (struct slice){0};
}

bool plan_reopen(struct plan *plan, struct error *error)
{
    forget(plan);
    plan->journal = journal_open(plan->run, "/plan", FORMAT, true, read_record, plan, error);
    return plan->journal >= 0;
}

static bool open_layer(const struct plan *plan, const char *name, int *layer, struct error *error)
{
    return tree_make_folder(plan->run, name, NO_TREE, error) &&
           ((*layer = path_open(plan->run, name, O_RDONLY | O_DIRECTORY)) >= 0 ||
            error_system(error, "%s%s", plan->folder, name));
}

bool plan_open(const char *folder, const uint8_t seed[POLICY_SEED_SIZE], struct plan *plan,
               struct error *error)
{
    *plan = NO_PLAN;
    plan->folder = copy_string(folder);
    memcpy(plan->masker.seed, seed, POLICY_SEED_SIZE);
    return (plan->run = tree_open_root(folder, error)) >= 0 &&
           (plan->host = tree_open_root("/", error)) >= 0 &&
           open_layer(plan, "/base", &plan->base, error) &&
           open_layer(plan, "/upper", &plan->upper, error) && plan_reopen(plan, error);
}

void plan_close(struct plan *plan)
{
    forget(plan);
    descriptor_close(&plan->upper);
    descriptor_close(&plan->base);
    descriptor_close(&plan->host);
    descriptor_close(&plan->run);
    free(plan->folder);
    *plan = NO_PLAN;
}

bool plan_add(struct plan *plan, enum plan_list list, const char *item, struct error *error)
{
    if (words_have(&plan->lists[list], item))
        return true;
    SCOPED(buffer_free) struct buffer record = {0};
    buffer_put_u8(&record, (uint8_t)list);
    buffer_put_string(&record, slice_of(item));
    bool ok = journal_append(plan->journal, buffer_slice(&record), error);
    if (ok)
        read_record(plan, &(struct reader){.rest = buffer_slice(&record)});
    return ok;
}

const char *plan_item(const struct plan *plan, enum plan_list list)
{
    return plan->lists[list].count ? plan->lists[list].items[0] : NULL;
}

static const char *inner(const char *a, const char *b)
{
    return !a || (b && strlen(b) >= strlen(a)) ? b : a;
}

const char *plan_find_layer(const struct plan *plan, const char *path)
{
    return inner(path_find_folder(&plan->lists[PLAN_LAYERS], path),
                 path_find_folder(&plan->lists[PLAN_PRIVATE_LAYERS], path));
}

/* A work tree may lie inside its bare repository, and then has a layer of its own. */
bool plan_is_in_repository(const struct plan *plan, const char *path)
{
    const char *repository = path_find_folder(&plan->lists[PLAN_REPOSITORIES], path);
    return repository &&
           inner(path_find_folder(&plan->lists[PLAN_LAYERS], path), repository) == repository;
}

bool plan_add_work_tree(struct plan *plan, const char *git_folder, const char *tree,
                        struct error *error)
{
    SCOPED_STRING item = format_string("%zu%s%s", strlen(git_folder), git_folder, tree);
    return plan_add(plan, PLAN_WORK_TREES, item, error);
}

const char *plan_find_work_tree(const struct plan *plan, const char *git_folder)
{
    const struct words *items = &plan->lists[PLAN_WORK_TREES];
    SCOPED_STRING start = format_string("%zu%s", strlen(git_folder), git_folder);
    const char *tree = NULL;
    for (size_t i = 0; !tree && i < items->count; i++) {
        if (strncmp(items->items[i], start, strlen(start)) == 0)
            tree = items->items[i] + strlen(start);
    }
    return tree;
}

bool plan_is_covered(const struct plan *plan, const char *path)
{
    return tree_covers(plan->upper, plan_find_layer(plan, path), path);
}

char *plan_temporary(const struct plan *plan, const char *layer)
{
    return format_string("%s/" TEMPORARY_PREFIX "%s", layer, path_name(plan->folder));
}

bool plan_is_temporary(const struct plan *plan, const char *path)
{
    struct slice name = slice_of(path_name(path));
    return slice_starts_with(name, SLICE(TEMPORARY_PREFIX)) &&
           slice_is(slice_drop(name, strlen(TEMPORARY_PREFIX)), path_name(plan->folder));
}
