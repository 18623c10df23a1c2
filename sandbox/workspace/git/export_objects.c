/* The command's new objects, as one pack that git has checked as it would one from a stranger. */
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/git/export.h"

/* Old histories have these faults, and they do no harm. */
#define CHECKS                                                                                     \
    "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore,badTimezone=ignore,badDate=ignore,"     \
    "zeroPaddedDate=ignore,badEmail=ignore,badName=ignore,missingEmail=ignore,"                    \
    "missingNameBeforeEmail=ignore,missingSpaceBeforeDate=ignore,missingSpaceBeforeEmail=ignore"

enum {
    SHALLOW_LIMIT = 1024 * 1024,
    PACK_COUNT_OFFSET = 8, /* gitformat-pack(5) */
};

/* `file` is in one of the two copies, and has the same place in the host's git folder. */
static bool add_file(struct export *export, const char *copy, const char *file, struct side before,
                     struct error *error)
{
    struct changes *changes = export->result->changes;
    struct change change = {
        .kind = CHANGE_OBJECTS,
        .path = arena_format(&export->arena, "%s%s", export->folder, file + strlen(copy)),
        .name = export->folder,
        .before = before,
    };
    SCOPED(content_close) struct content content = NO_CONTENT;
    return content_open(export->plan->run, file, &content, error) &&
           side_save(changes, &content, true, &change.after, error) &&
           changes_put(changes, &change, error);
}

static void read_shallow(const struct export *export, const char *path, struct words *ids)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error absent;
    if (tree_read(export->plan->run, path, SHALLOW_LIMIT, &text, &absent)) {
        for (struct slice rest = buffer_slice(&text), line; slice_next(&rest, '\n', &line);) {
            if (is_object_id(line))
                words_add(ids, line);
        }
    }
    words_sort(ids);
}

/*
 * The list of the commits at which a shallow history ends. A commit that the host has must not join
 * it, since the host's `git gc` would then drop the history behind it. `opened` gets those that
 * leave it.
 */
static bool merge_shallow(struct export *export, struct buffer *merged, struct buffer *opened,
                          bool *differs, struct error *error)
{
    SCOPED(words_free) struct words base = {0};
    SCOPED(words_free) struct words theirs = {0};
    SCOPED(buffer_free) struct buffer added = {0};
    SCOPED(buffer_free) struct buffer answers = {0};
    read_shallow(export, EXPORT_BASE "/shallow", &base);
    read_shallow(export, EXPORT_THEIRS "/shallow", &theirs);
    for (size_t i = 0; i < base.count; i++)
        buffer_printf(words_have(&theirs, base.items[i]) ? merged : opened, "%s\n", base.items[i]);
    for (size_t i = 0; i < theirs.count; i++) {
        if (!words_have(&base, theirs.items[i]))
            buffer_printf(&added, "%s\n", theirs.items[i]);
    }
    struct git git = {export_path(export, EXPORT_BASE, ""), false};
    bool ok =
        !buffer_length(&added) ||
        (export->is_foreign ? error_set(error, "it is shallow, and the host has another there")
                            : git_run(&git, GIT_WORDS("cat-file", "--batch-check"),
                                      buffer_slice(&added), &answers, error));
    *differs = buffer_length(opened) > 0;
    for (struct slice rest = buffer_slice(&answers), line; slice_next(&rest, '\n', &line);) {
        if (slice_ends_with(line, SLICE(" missing"))) {
            buffer_printf(merged, "%.*s\n", SLICE_PRINT(slice_before(line, ' ')));
            *differs = true;
        }
    }
    return ok;
}

static bool export_shallow(struct export *export, struct buffer *opened, struct error *error)
{
    int run = export->plan->run;
    SCOPED(buffer_free) struct buffer merged = {0};
    SCOPED(content_close) struct content old = NO_CONTENT;
    struct side before;
    bool differs = false;
    bool ok = merge_shallow(export, &merged, opened, &differs, error);
    if (ok && differs)
        ok = content_open(run, EXPORT_BASE "/shallow", &old, error) &&
             side_describe(export->result->changes, &old, &before, error) &&
             tree_remove(run, EXPORT_BASE "/shallow") &&
             (!buffer_length(&merged) ||
              tree_write(run, EXPORT_BASE "/shallow", buffer_slice(&merged), error)) &&
             add_file(export, EXPORT_BASE, EXPORT_BASE "/shallow", before, error);
    return ok;
}

static bool make_pack(struct export *export, int pack, struct error *error)
{
    struct git git = {export_path(export, EXPORT_THEIRS, ""), false};
    /* History behind the base's tips is skipped, unless a shallow clone was deepened. */
    SCOPED_DESCRIPTOR tips =
        memory_file("tips", export->is_deepened ? SLICE("") : buffer_slice(&export->tips), error);
    return tips >= 0 &&
           git_run_files(&git,
                         GIT_WORDS("pack-objects", "-q", "--stdout", "--revs", "--all", "--reflog",
                                   "--indexed-objects", "--delta-base-offset",
                                   export->is_partial ? "--missing=allow-any" : "--missing=error",
                                   export->is_new ? "--no-local" : "--local"),
                         tips, pack, error);
}

/* git takes a pack for complete once it has an index, so that comes last. */
static bool check_and_add_pack(struct export *export, int pack, struct error *error)
{
    int run = export->plan->run;
    struct git git = {export_path(export, EXPORT_BASE, ""), true};
    SCOPED(words_free) struct words old = {0};
    SCOPED(words_free) struct words all = {0};
    tree_list(run, EXPORT_BASE "/objects/pack", &old);
    bool ok = lseek(pack, 0, SEEK_SET) == 0 &&
              git_run_files(&git,
                            export->is_partial
                                ? GIT_WORDS("index-pack", "--stdin", "--fsck-objects", "--promisor")
                                : GIT_WORDS("index-pack", "--stdin", CHECKS),
                            pack, -1, error);
    tree_list(run, EXPORT_BASE "/objects/pack", &all);
    static const char *const patterns[] = {"pack-*.pack", "pack-*.promisor", "pack-*.idx"};
    for (size_t i = 0; ok && i < COUNT_OF(patterns) * all.count; i++) {
        const char *file = all.items[i % all.count];
        if (!words_have(&old, file) && tree_type(run, file) == S_IFREG &&
            fnmatch(patterns[i / all.count], path_name(file), 0) == 0)
            ok = add_file(export, EXPORT_BASE, file, (struct side){0}, error);
    }
    return ok;
}

static bool export_pack(struct export *export, struct error *error)
{
    uint32_t count = 0;
    SCOPED_DESCRIPTOR pack =
        path_open(export->plan->run, "/export/pack", O_RDWR | O_CREAT | O_TRUNC);
    return (pack >= 0 || error_system(error, "cannot write a pack")) &&
           make_pack(export, pack, error) &&
           ((pread(pack, &count, sizeof count, PACK_COUNT_OFFSET) == sizeof count && !count) ||
            check_and_add_pack(export, pack, error));
}

static bool export_large_files(struct export *export, struct error *error)
{
    struct plan *plan = export->plan;
    SCOPED(words_free) struct words files = {0};
    tree_list_all(plan->run, EXPORT_THEIRS "/lfs/objects", &files);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++) {
        const char *file = files.items[i];
        const char *path =
            arena_format(&export->arena, "%s%s", export->folder, file + strlen(EXPORT_THEIRS));
        if (is_object_id(slice_of(path_name(file))) && tree_type(plan->run, file) == S_IFREG &&
            !tree_type(plan->host, path))
            ok = add_file(export, EXPORT_THEIRS, file, (struct side){0}, error);
    }
    return ok;
}

/* Whatever the git that packed them did, the host must get no ref to an object that it lacks. */
static bool check_connected(struct export *export, struct buffer *ids, struct error *error)
{
    const struct changes *changes = export->result->changes;
    for (size_t i = export->first_change; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (change->kind == CHANGE_REF && is_object_id(change->after.value))
            buffer_printf(ids, "%.*s\n", SLICE_PRINT(change->after.value));
    }
    struct git git = {export_path(export, EXPORT_BASE, ""), false};
    if (!buffer_length(ids))
        return true;
    if (!export->is_deepened)
        buffer_append(ids, buffer_slice(&export->tips));
    return git_run(&git, GIT_WORDS("rev-list", "--quiet", "--stdin"), buffer_slice(ids), NULL,
                   error);
}

bool export_objects(struct export *export, struct error *error)
{
    SCOPED(words_free) struct words promises = {0};
    if (export->is_new && !export->is_foreign)
        tree_list(export->plan->run, EXPORT_THEIRS "/objects/pack", &promises);
    for (size_t i = 0; i < promises.count; i++)
        export->is_partial |= slice_ends_with(slice_of(promises.items[i]), SLICE(".promisor"));

    const char *objects = arena_format(&export->arena, "%s/objects", export->folder);
    bool has_news = export->result->changes->count > export->first_change ||
                    tree_type(export->plan->upper, objects);
    SCOPED(buffer_free) struct buffer opened = {0};
    bool ok = !has_news || export_shallow(export, &opened, error);
    export->is_deepened = buffer_length(&opened) > 0;
    return ok &&
           (!has_news || (export_pack(export, error) && check_connected(export, &opened, error) &&
                          export_large_files(export, error)));
}
