/* The part of the view that sets clients up: the policy's files, the home, and trust stores. */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/client_files.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

#define STORE_IN_JVM "{,jre/}lib/security/cacerts"
#define JAVA_STORE_PATH "/.keyhole/cacerts"

enum {
    JVM_DEPTH = 2, /* how many folders down an unpacked JVM is looked for */
    PASSWD_LIMIT = 64 * 1024 * 1024,
    PASSWD_UID_FIELD = 3,
    PASSWD_HOME_FIELD = 6,
};

/* Under the root. A distribution's JVMs link to one store, and others bring their own. */
static const char system_stores[] = "{etc/ssl/certs/java/cacerts,"
                                    "usr/{lib/jvm,lib64/jvm,java,local}/*/" STORE_IN_JVM "}";
/* Under a toolchain's folder, a package in /opt or a share. */
static const char other_stores[] = "{security/cacerts,{,*/,java/*/,lib/jvm/}" STORE_IN_JVM "}";
/* Where tools unpack a JVM in the sandbox's home, beside the top of any writable folder. */
static const char *const jvm_folders_in_home[] = {
    ".gradle/jdks", ".sdkman/candidates/java",         ".asdf/installs/java",
    ".conda/envs",  ".local/share/mise/installs/java", ".local/share/mamba/envs",
};

const struct view_entry *view_find_home(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        if (view->entries[i].origin == ORIGIN_HOME)
            return &view->entries[i];
    }
    fatal("the view has no home");
}

/* In the first folder of the working folder's path, unless that one comes from the host. */
static bool add_above(struct view *view, struct slice name, struct slice contents,
                      struct error *error)
{
    struct slice first = slice_before(slice_of(view->working_folder + 1), '/');
    struct path path = path_format("/%.*s/%.*s", SLICE_PRINT(first), SLICE_PRINT(name));
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind != ENTRY_SCRATCH && path_is_within(path.text, entry->target))
            return true;
    }
    return view_add_text(view, ENTRY_FILE, path.text, contents, error);
}

/* One for the home is written and not mounted: clients replace their own files. */
static bool add_file(struct view *view, const struct variable *file, struct error *error)
{
    SCOPED(buffer_free) struct buffer contents = {0};
    client_files_expand(&contents, file->value, CLIENT_FILES_PATH);
    struct slice path;
    bool ok = false;
    if (client_file_is_for_home(file, &path)) {
        const struct view_entry *home = view_find_home(view);
        ok = client_file_write(home->descriptor, path, buffer_slice(&contents), 0700, error) ||
             error_wrap(error, "cannot write %s/%.*s", home->source, SLICE_PRINT(path));
    } else if (client_file_is_for_above(file)) {
        ok = add_above(view, slice_drop(path, strlen("../")), buffer_slice(&contents), error);
    } else if (client_file_is_for_system(file)) {
        ok = view_add_text(view, ENTRY_FILE, path.data, buffer_slice(&contents), error);
    } else {
        ok = view_add_text(view, ENTRY_FILE, PATH(CLIENT_FILES_PATH "/%.*s", SLICE_PRINT(path)),
                           buffer_slice(&contents), error);
        view->entries[view->count - 1].is_executable = client_file_is_script(file->value);
    }
    return ok;
}

/* Adds each place where a store shows inside, if it is read-only. */
static void locate_store(const struct view *view, const char *path, struct words *targets)
{
    SCOPED_STRING source = realpath(path, NULL);
    struct stat status;
    /* A link in a share must not get some other file covered. */
    bool is_fixed = source && slice_ends_with(slice_of(source), SLICE("/cacerts")) &&
                    stat(source, &status) == 0 && S_ISREG(status.st_mode) &&
                    !view_find_writer(view, source);
    for (size_t i = 0; is_fixed && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind != ENTRY_READ_ONLY || !path_is_within(source, entry->source))
            continue;
        struct path target = path_format("%s%s", entry->target, source + strlen(entry->source));
        if (!words_have(targets, target.text))
            WORDS_ADD(targets, target.text);
    }
}

static void find_stores(const struct view *view, const char *folder, const char *pattern,
                        struct words *targets)
{
    SCOPED(globfree) glob_t matches = {0};
    view_glob(folder, pattern, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        locate_store(view, matches.gl_pathv[i], targets);
}

/* It follows no link that it finds: an agent's N links to their own folder make N * N paths. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static bool holds_jvm(const char *folder, unsigned depth)
{
    static const char *const stores[] = {"lib/security/cacerts", "jre/lib/security/cacerts",
                                         "lib/jvm/lib/security/cacerts"};
    bool found = false;
    struct stat status;
    for (size_t i = 0; !found && i < COUNT_OF(stores); i++)
        found = lstat(PATH("%s/%s", folder, stores[i]), &status) == 0;
    DIR *names = depth ? opendir(folder) : NULL;
    for (const struct dirent *each; names && !found && (each = readdir(names));) {
        if ((each->d_type != DT_DIR && each->d_type != DT_UNKNOWN) ||
            strcmp(each->d_name, ".") == 0 || strcmp(each->d_name, "..") == 0)
            continue;
        SCOPED_STRING inner = format_string("%s/%s", folder, each->d_name);
        found = (each->d_type == DT_DIR || !path_is_link(inner)) && holds_jvm(inner, depth - 1);
    }
    if (names)
        closedir(names);
    return found;
}

static bool has_writable_jvm(const struct view *view)
{
    const char *home = view_find_home(view)->source;
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(jvm_folders_in_home); i++)
        found = holds_jvm(PATH("%s/%s", home, jvm_folders_in_home[i]), JVM_DEPTH);
    for (size_t i = view->system_count; !found && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        found = entry->kind == ENTRY_WRITABLE && holds_jvm(entry->source, JVM_DEPTH);
    }
    return found;
}

/*
 * A store in a writable folder is not covered, since its JVM could then be neither removed nor
 * upgraded. JAVA_TOOL_OPTIONS reaches it, but makes every JVM print a line. So that is set only if
 * there is such a JVM, or if any JVM would have to be one.
 */
static bool cover_java_stores(struct view *view, struct error *error)
{
    SCOPED(words_free) struct words targets = {0};
    find_stores(view, "", system_stores, &targets);
    for (size_t i = view->system_count; i < view->count; i++) {
        if (view->entries[i].kind == ENTRY_READ_ONLY)
            find_stores(view, view->entries[i].source, other_stores, &targets);
    }
    bool ok = (targets.count && !has_writable_jvm(view)) ||
              view_add_trust(view, ENTRY_FILE, JAVA_STORE_PATH, TRUST_JAVA_STORE, error);
    for (size_t i = 0; ok && i < targets.count; i++)
        ok = view_add_trust(view, ENTRY_OVERLAY, targets.items[i], TRUST_JAVA_STORE, error);
    return ok;
}

void view_set_variables(const struct view *view, struct words *environment)
{
    if (view_has_target(view, JAVA_STORE_PATH))
        words_set(environment, SLICE("JAVA_TOOL_OPTIONS"),
                  SLICE("-Djavax.net.ssl.trustStore=" JAVA_STORE_PATH));
}

/* In memory, so that no later run trusts this CA. A share of the user's own database wins. */
static bool add_nss_store(struct view *view, struct error *error)
{
    struct path folder = path_format("%s/.pki", view->home);
    for (size_t i = 0; i < view->count; i++) {
        if (path_is_within(view->entries[i].target, folder.text))
            return true;
    }
    view_add(view, ENTRY_SCRATCH, folder.text);
    return view_add_trust(view, ENTRY_FILE, PATH("%s/nssdb/cert9.db", folder.text), TRUST_NSS_STORE,
                          error);
}

static void put_account(struct buffer *output, struct slice line, const char *home)
{
    bool is_ours = false;
    bool has_more = true;
    for (size_t number = 1; has_more; number++) {
        struct slice field;
        has_more = slice_cut(line, ':', &field, &line);
        uint64_t uid = 0;
        if (number == PASSWD_UID_FIELD)
            is_ours = slice_to_number(field, UINT32_MAX, &uid) && uid == getuid();
        buffer_append(output, is_ours && number == PASSWD_HOME_FIELD ? slice_of(home) : field);
        buffer_put_u8(output, has_more ? ':' : '\n');
    }
}

/* Java and ssh take the home from the user's account, and not from HOME. */
static bool name_home_in_accounts(struct view *view, struct error *error)
{
    struct view_entry *entry = NULL;
    for (size_t i = 0; i < view->system_count; i++) {
        if (view->entries[i].kind == ENTRY_FILE &&
            strcmp(view->entries[i].target, "/etc/passwd") == 0)
            entry = &view->entries[i];
    }
    if (!entry || strpbrk(view->home, ":\n"))
        return true;

    SCOPED(buffer_free) struct buffer host = {0};
    SCOPED(buffer_free) struct buffer inside = {0};
    bool ok = descriptor_read_all(entry->descriptor, PASSWD_LIMIT, &host, error);
    struct slice rest = buffer_slice(&host);
    for (struct slice line; slice_next(&rest, '\n', &line);)
        put_account(&inside, line, view->home);
    descriptor_close(&entry->descriptor);
    entry->descriptor = ok ? memory_file("view", buffer_slice(&inside), error) : -1;
    return entry->descriptor >= 0 || error_wrap(error, "/etc/passwd");
}

bool view_add_for_clients(struct view *view, const struct view_options *options,
                          struct error *error)
{
    for (size_t i = 0; i < options->file_count; i++) {
        if (!add_file(view, &options->files[i], error))
            return false;
    }
    return name_home_in_accounts(view, error) && cover_java_stores(view, error) &&
           add_nss_store(view, error);
}
