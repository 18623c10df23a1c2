#include "sandbox/runner/vm/initramfs.h"

#include <link.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/shim.h"
#include "sandbox/runner/vm/kernel.h"
#include "sandbox/runner/vm/settings.h"

struct archive {
    struct buffer bytes;
    size_t module_count;
    struct error *error;
};

static void put_padded(struct buffer *bytes, struct slice part)
{
    buffer_append_bulk(bytes, part);
    buffer_append(bytes, slice_bytes("\0\0\0", -buffer_length(bytes) % 4));
}

/* The "newc" format of cpio(5). Only the mode, the count of links and the two lengths matter. */
static void add_file(struct archive *archive, const char *name, struct slice contents)
{
    size_t name_size = strlen(name) + 1;
    buffer_printf(&archive->bytes, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0,
                  S_IFREG | S_IRWXU, 0, 1, 0, contents.length, 0, name_size, 0);
    put_padded(&archive->bytes, slice_bytes(name, name_size));
    put_padded(&archive->bytes, contents);
}

static bool copy_file(struct archive *archive, const char *name, const char *path)
{
    SCOPED(buffer_free) struct buffer contents = {0};
    if (!file_read(path, BUFFER_LIMIT / 4, &contents, archive->error))
        return false;
    add_file(archive, name, buffer_slice(&contents));
    return true;
}

static int add_library(struct dl_phdr_info *object, size_t size, void *archive)
{
    (void)size;
    const char *path = object->dlpi_name;
    /* The program itself and the kernel's vDSO have no path. */
    if (path[0] != '/')
        return 0;
    bool is_loader = object->dlpi_addr == _r_debug.r_ldbase;
    return !copy_file(archive, is_loader ? "loader" : path_name(path), path);
}

static void add_module(void *context, struct slice contents)
{
    struct archive *archive = context;
    add_file(archive, PATH(INITRAMFS_MODULE, archive->module_count++), contents);
}

int initramfs_make(char **settings, struct error *error)
{
    struct archive archive = {.error = error};
    SCOPED(buffer_free) struct buffer words = {0};
    for (char **word = settings; *word; word++)
        buffer_append(&words, slice_bytes(*word, strlen(*word) + 1));
    add_file(&archive, INITRAMFS_SETTINGS, buffer_slice(&words));

    bool ok = copy_file(&archive, "keyhole", SHIM_PATH) &&
              dl_iterate_phdr(add_library, &archive) == 0 &&
              kernel_read_modules(VM_MODULES_PATH, add_module, &archive, error);
    add_file(&archive, "TRAILER!!!", SLICE(""));
    int file = ok ? memory_file("initramfs", buffer_slice(&archive.bytes), error) : -1;
    buffer_free(&archive.bytes);
    return file;
}
