#include "sandbox/files/libraries.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/shim.h"

#define LIBRARY_FOLDER "/.keyhole/lib"
#define LISTING_LIMIT 65536

static const char *const system_folders[] = {"/usr", "/lib", "/lib64"};

struct libraries {
    struct words paths; /* in the order of loading; each is a canonical folder and a name */
    const char *loader; /* one of them */
};

static void add_library(struct libraries *libraries, const char *path, bool is_loader)
{
    const char *slash = strrchr(path, '/');
    SCOPED_STRING named = format_string("%.*s/", (int)(slash - path), path);
    SCOPED_STRING folder = realpath(named, NULL);
    words_add_format(&libraries->paths, "%s%s", folder ? folder : named, slash);
    if (is_loader)
        libraries->loader = path_end(&libraries->paths);
}

static int note_library(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    /* The program itself and the kernel's vDSO have no path. */
    const char *slash = strrchr(object->dlpi_name, '/');
    /* What the user preloads is no need of ours. */
    const char *preloads = getenv("LD_PRELOAD");
    if (slash && !(preloads && strstr(preloads, slash + 1)))
        add_library(context, object->dlpi_name, object->dlpi_addr == getauxval(AT_BASE));
    return 0;
}

/* Whether all are beside the C library, where a loader that the sandbox has finds them unaided. */
static bool are_the_systems(const struct libraries *libraries)
{
    /* The loader's canonical path is in the C library's folder. */
    SCOPED_STRING loader_file = libraries->loader ? realpath(libraries->loader, NULL) : NULL;
    if (!loader_file)
        return true;
    bool ok = false;
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        ok |= path_is_within(libraries->loader, system_folders[i]);
    SCOPED_STRING system_folder = path_parent(loader_file);
    for (size_t i = 0; ok && i < libraries->paths.count; i++) {
        const char *path = libraries->paths.items[i];
        SCOPED_STRING folder = path_parent(path);
        ok = path == libraries->loader || strcmp(folder, system_folder) == 0;
    }
    return ok;
}

/* Empty if the sandbox needs none of them mounted. */
static struct libraries find_libraries(void)
{
    struct libraries libraries = {0};
    dl_iterate_phdr(note_library, &libraries);
    /* Every call must give the same list, though a name service's modules may be loaded since. */
    static size_t first_count;
    first_count = first_count ? first_count : libraries.paths.count;
    while (libraries.paths.count > first_count) {
        free(libraries.paths.items[--libraries.paths.count]);
        libraries.paths.items[libraries.paths.count] = NULL;
    }
    if (!are_the_systems(&libraries))
        return libraries;
    words_free(&libraries.paths);
    return (struct libraries){0};
}

void libraries_list(struct words *paths)
{
    SCOPED(words_free) struct words found = find_libraries().paths;
    for (size_t i = 0; i < found.count; i++)
        WORDS_ADD(paths, found.items[i]);
}

bool libraries_add_to_view(struct view *view, struct error *error)
{
    SCOPED(words_free) struct words paths = find_libraries().paths;
    bool ok = true;
    for (size_t i = 0; ok && i < paths.count; i++)
        ok = view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_SYSTEM, paths.items[i],
                                PATH(LIBRARY_FOLDER "/%s", path_name(paths.items[i])), error);
    return ok;
}

/* The list that the loader takes. With a null `folder`, each library is where it is on the host. */
static char *make_preloads(const struct libraries *libraries, const char *folder)
{
    SCOPED(buffer_free) struct buffer list = {0};
    for (size_t i = 0; i < libraries->paths.count; i++) {
        const char *path = libraries->paths.items[i];
        if (path == libraries->loader)
            continue;
        buffer_append(&list, slice_of(buffer_length(&list) ? ":" : ""));
        buffer_append(&list, slice_of(folder ? folder : ""));
        buffer_append(&list, slice_of(folder ? path_name(path) : path));
    }
    return copy_string(buffer_string(&list));
}

void libraries_add_own_command(struct words *command)
{
    struct libraries libraries = find_libraries();
    if (libraries.loader) {
        SCOPED_STRING preloads = make_preloads(&libraries, LIBRARY_FOLDER "/");
        words_add_format(command, LIBRARY_FOLDER "/%s", path_name(libraries.loader));
        WORDS_ADD(command, "--preload", preloads);
    }
    WORDS_ADD(command, SHIM_PATH);
    words_free(&libraries.paths);
}

/* All of keyhole's executables are linked with the same run path, if they have one. */
static bool has_run_path(void)
{
    for (size_t i = 0; _DYNAMIC[i].d_tag != DT_NULL; i++) {
        if (_DYNAMIC[i].d_tag == DT_RUNPATH || _DYNAMIC[i].d_tag == DT_RPATH)
            return true;
    }
    return false;
}

/* Runs the loader as ldd does. If that fails, the listing is its complaint. */
static bool ask_loader(const char *loader, const char *program, struct buffer *listing,
                       struct error *error)
{
    const char *search = getenv("LD_LIBRARY_PATH");
    SCOPED_STRING variable = search ? format_string("LD_LIBRARY_PATH=%s", search) : NULL;
    SCOPED_DESCRIPTOR output = memfd_create("libraries", MFD_CLOEXEC);
    pid_t pid = output < 0 ? -1 : fork();
    if (pid == 0) {
        if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
            execle(loader, loader, "--list", program, NULL, (char *[]){variable, NULL});
        _exit(EXIT_FAILURE);
    }
    int status = 0;
    bool ok = (pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid) ||
              error_system(error, "cannot start %s", loader);
    ok = ok && descriptor_read_all(output, LISTING_LIMIT, listing, error);
    struct slice text = buffer_slice(listing);
    return ok && (status == 0 || error_set(error, "cannot load %s: %.*s", program,
                                           SLICE_PRINT(slice_before(text, '\n'))));
}

/* After a tab, each line is "NAME => PATH (ADDRESS)" or "PATH (ADDRESS)". */
static void read_listing(struct slice listing, const char *loader, struct libraries *libraries)
{
    for (struct slice line; slice_next(&listing, '\n', &line);) {
        SCOPED_STRING text = format_string("%.*s", SLICE_PRINT(line));
        char *arrow = strstr(text, " => ");
        char *path = arrow ? arrow + strlen(" => ") : text + strspn(text, "\t");
        char *address = strrchr(path, ' ');
        if (address)
            *address = '\0';
        if (address && strchr(path, '/'))
            add_library(libraries, path, strcmp(path_name(path), path_name(loader)) == 0);
    }
}

static bool add_preloads(const struct libraries *libraries, struct words *environment,
                         struct error *error)
{
    for (size_t i = 0; i < libraries->paths.count; i++) {
        if (strpbrk(libraries->paths.items[i], " :"))
            return error_set(error,
                             "cannot use %s from LD_LIBRARY_PATH: move it to a path with no space "
                             "or colon, or link keyhole with -rpath",
                             libraries->paths.items[i]);
    }
    SCOPED_STRING preloads = make_preloads(libraries, NULL);
    words_add_format(environment, "LD_PRELOAD=%s", preloads);
    return true;
}

bool libraries_of_child(const char *program, struct words *paths, struct words *environment,
                        struct error *error)
{
    bool has_variable = getenv("LD_LIBRARY_PATH") != NULL;
    if (!has_variable && !has_run_path())
        return true;
    struct libraries own = {0};
    struct libraries its = {0};
    SCOPED(buffer_free) struct buffer listing = {0};
    dl_iterate_phdr(note_library, &own);
    bool ok = own.loader ? ask_loader(own.loader, program, &listing, error)
                         : error_set(error, "cannot find the dynamic loader");
    if (ok)
        read_listing(buffer_slice(&listing), own.loader, &its);
    if (ok && !are_the_systems(&its)) {
        words_add_all(paths, (const char *const *)its.paths.items);
        ok = !has_variable || add_preloads(&its, environment, error);
    }
    words_free(&its.paths);
    words_free(&own.paths);
    return ok;
}
