#include "sandbox/files/libraries.h"

#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "sandbox/path.h"
#include "sandbox/runner/shim.h"

#define LIBRARY_FOLDER "/.keyhole/lib"

static const char *const system_folders[] = {"/usr", "/lib", "/lib64"};

struct libraries {
    struct words paths; /* in the order of loading; each is a canonical folder and a name */
    const char *loader; /* one of them */
    char *loader_file;  /* canonical, which puts it in the C library's folder */
};

static int note_library(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct libraries *libraries = context;
    /* The program itself and the kernel's vDSO have no path. */
    const char *slash = strrchr(object->dlpi_name, '/');
    /* What the user preloads is no need of ours. */
    const char *preloads = getenv("LD_PRELOAD");
    if (!slash || (preloads && strstr(preloads, slash + 1)))
        return 0;

    char *named = format_string("%.*s/", (int)(slash - object->dlpi_name), object->dlpi_name);
    char *folder = realpath(named, NULL);
    words_add_format(&libraries->paths, "%s%s", folder ? folder : named, slash);
    if (object->dlpi_addr == getauxval(AT_BASE)) {
        libraries->loader = path_end(&libraries->paths);
        libraries->loader_file = realpath(libraries->loader, NULL);
    }
    free(folder);
    free(named);
    return 0;
}

/* Whether all are beside the C library, where a loader that the sandbox has finds them unaided. */
static bool are_the_systems(const struct libraries *libraries)
{
    bool ok = false;
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        ok |= path_is_within(libraries->loader, system_folders[i]);
    char *system_folder = path_parent(libraries->loader_file);
    for (size_t i = 0; ok && i < libraries->paths.count; i++) {
        const char *path = libraries->paths.items[i];
        char *folder = path_parent(path);
        ok = path == libraries->loader || strcmp(folder, system_folder) == 0;
        free(folder);
    }
    free(system_folder);
    return ok;
}

/* Empty if the sandbox needs none of them mounted. */
static struct libraries find_libraries(void)
{
    struct libraries libraries = {0};
    dl_iterate_phdr(note_library, &libraries);
    bool are_needed = libraries.loader_file && !are_the_systems(&libraries);
    free(libraries.loader_file);
    if (are_needed)
        return (struct libraries){libraries.paths, libraries.loader, NULL};
    words_free(&libraries.paths);
    return (struct libraries){0};
}

void libraries_list(struct words *paths)
{
    struct libraries libraries = find_libraries();
    for (size_t i = 0; i < libraries.paths.count; i++)
        WORDS_ADD(paths, libraries.paths.items[i]);
    words_free(&libraries.paths);
}

bool libraries_add_to_view(struct view *view, struct error *error)
{
    struct words paths = {0};
    libraries_list(&paths);
    bool ok = true;
    for (size_t i = 0; ok && i < paths.count; i++) {
        char *target = format_string(LIBRARY_FOLDER "/%s", path_name(paths.items[i]));
        ok =
            view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_SYSTEM, paths.items[i], target, error);
        free(target);
    }
    words_free(&paths);
    return ok;
}

/* The list that the loader takes. With a null `folder`, each library is where it is on the host. */
static char *make_preloads(const struct libraries *libraries, const char *folder)
{
    struct buffer list = {0};
    for (size_t i = 0; i < libraries->paths.count; i++) {
        const char *path = libraries->paths.items[i];
        if (path == libraries->loader)
            continue;
        buffer_append(&list, slice_of(buffer_length(&list) ? ":" : ""));
        buffer_append(&list, slice_of(folder ? folder : ""));
        buffer_append(&list, slice_of(folder ? path_name(path) : path));
    }
    char *text = copy_string(buffer_string(&list));
    buffer_free(&list);
    return text;
}

void libraries_add_own_command(struct words *command)
{
    struct libraries libraries = find_libraries();
    if (libraries.loader) {
        char *preloads = make_preloads(&libraries, LIBRARY_FOLDER "/");
        words_add_format(command, LIBRARY_FOLDER "/%s", path_name(libraries.loader));
        WORDS_ADD(command, "--preload", preloads);
        free(preloads);
    }
    WORDS_ADD(command, SHIM_PATH);
    words_free(&libraries.paths);
}

void libraries_add_to_environment(struct words *environment)
{
    if (!getenv("LD_LIBRARY_PATH"))
        return;
    struct libraries libraries = find_libraries();
    if (libraries.loader) {
        char *preloads = make_preloads(&libraries, NULL);
        words_add_format(environment, "LD_PRELOAD=%s", preloads);
        free(preloads);
    }
    words_free(&libraries.paths);
}
