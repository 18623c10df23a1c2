/* The part of the view that sets clients up: the policy's files, and Java's trust stores. */
#include <stdlib.h>

#include "ca/java_store.h"
#include "lib/base/memory.h"
#include "sandbox/client_files.h"
#include "sandbox/path.h"
#include "sandbox/view.h"

#define STORE_IN_JVM "{,jre/}lib/security/cacerts"

/* Under the root. A distribution's JVMs link to one store, and others bring their own. */
static const char system_stores[] = "{etc/ssl/certs/java/cacerts,"
                                    "usr/{lib/jvm,lib64/jvm,java,local}/*/" STORE_IN_JVM "}";
/* Under a toolchain's folder, a package in /opt or a share. */
static const char other_stores[] = "{,*/,java/*/,lib/jvm/}" STORE_IN_JVM;

static const struct view_entry *find_home(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        if (view->entries[i].origin == ORIGIN_HOME)
            return &view->entries[i];
    }
    fatal("the view has no home");
}

/* One for the home is written and not mounted: clients replace their own files. */
static bool add_file(struct view *view, const struct variable *file, struct error *error)
{
    struct buffer contents = {0};
    client_files_expand(&contents, file->value, CLIENT_FILES_PATH);
    struct slice path;
    bool ok = false;
    if (client_file_is_for_home(file, &path)) {
        const struct view_entry *home = find_home(view);
        ok = client_file_write(home->descriptor, path, buffer_slice(&contents), 0700, error) ||
             error_wrap(error, "cannot write %s/%.*s", home->source, SLICE_PRINT(path));
    } else {
        char *target = format_string(CLIENT_FILES_PATH "/%.*s", SLICE_PRINT(path));
        ok = view_add_text(view, ENTRY_FILE, target, buffer_slice(&contents), error);
        free(target);
    }
    buffer_free(&contents);
    return ok;
}

/* Where the file shows inside, for the caller to free; null unless it is there and read-only. */
static char *locate_read_only(const struct view *view, const char *path)
{
    char *source = realpath(path, NULL);
    struct stat status;
    bool is_fixed = source && stat(source, &status) == 0 && S_ISREG(status.st_mode) &&
                    !view_find_writer(view, source);
    const struct view_entry *entry = is_fixed ? view_find(view, source) : NULL;
    char *target = entry && path_is_within(source, entry->source)
                       ? format_string("%s%s", entry->target, source + strlen(entry->source))
                       : NULL;
    free(source);
    return target;
}

static bool has_word(const struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], word) == 0)
            return true;
    }
    return false;
}

static void find_stores(const struct view *view, const char *folder, const char *pattern,
                        struct words *targets)
{
    glob_t matches = {0};
    view_glob(folder, pattern, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        char *target = locate_read_only(view, matches.gl_pathv[i]);
        if (target && !has_word(targets, target))
            WORDS_ADD(targets, target);
        free(target);
    }
    globfree(&matches);
}

/* JAVA_TOOL_OPTIONS could name a store instead, but every JVM then prints a line about it. */
static bool cover_java_stores(struct view *view, struct slice bundle_pem, struct error *error)
{
    struct words targets = {0};
    find_stores(view, "", system_stores, &targets);
    for (size_t i = view->system_count; i < view->count; i++) {
        if (view->entries[i].kind == ENTRY_READ_ONLY)
            find_stores(view, view->entries[i].source, other_stores, &targets);
    }
    struct buffer store = {0};
    bool ok = targets.count == 0 || java_store_make(bundle_pem, &store, error);
    for (size_t i = 0; ok && i < targets.count; i++)
        ok = view_add_text(view, ENTRY_OVERLAY, targets.items[i], buffer_slice(&store), error);
    buffer_free(&store);
    words_free(&targets);
    return ok;
}

bool view_add_for_clients(struct view *view, const struct view_options *options,
                          struct error *error)
{
    for (size_t i = 0; i < options->file_count; i++) {
        if (!add_file(view, &options->files[i], error))
            return false;
    }
    return cover_java_stores(view, options->bundle_pem, error);
}
