#include "sandbox/runner/vm/kernel.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

#define FILE_LIMIT ((size_t)256 << 20)
#define KERNEL_ADVICE                                                                              \
    "install the package linux-image-amd64, or unpack it with `dpkg-deb -x` and name that folder " \
    "with --kernel"

/* From "The Linux/x86 Boot Protocol". */
enum {
    SECTOR_SIZE = 512,
    SETUP_SECTORS_AT = 0x1f1,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_LENGTH_AT = 0x24c,
};

static const char *const needed_modules[] = {
    "virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p",
};

static const struct {
    struct slice magic;
    const char *program;
} compressors[] = {
    {SLICE_INIT("\xfd\x37zXZ"), "/usr/bin/xz"},
    {SLICE_INIT("\x28\xb5\x2f\xfd"), "/usr/bin/zstd"},
    {SLICE_INIT("\x1f\x8b"), "/usr/bin/gzip"},
};

/* The path that one of the kernel's lists has for a module, to be freed; or null. */
static char *find_listed(const char *folder, const char *list, const char *name)
{
    struct error ignored;
    SCOPED(buffer_free) struct buffer text = {0};
    if (!file_read_regular(PATH("%s/%s", folder, list), FILE_LIMIT, &text, &ignored))
        return NULL;
    struct path ending = path_format("/%s.ko", name);
    struct slice rest = buffer_slice(&text);
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        if (slice_ends_with(line, slice_of(ending.text)))
            return format_string("%s/%.*s", folder, SLICE_PRINT(line));
    }
    return NULL;
}

static bool is_built_in(const char *folder, const char *name)
{
    SCOPED_STRING listed = find_listed(folder, "modules.builtin", name);
    return listed != NULL;
}

static char *find_module(const char *folder, const char *name, struct error *error)
{
    static const char *const suffixes[] = {"", ".xz", ".zst", ".gz"};
    SCOPED_STRING listed = find_listed(folder, "modules.order", name);
    for (size_t i = 0; listed && i < COUNT_OF(suffixes); i++) {
        if (access(PATH("%s%s", listed, suffixes[i]), F_OK) == 0)
            return format_string("%s%s", listed, suffixes[i]);
    }
    error_format(error, "%s lacks the module %s; " KERNEL_ADVICE, folder, name);
    return NULL;
}

static bool check_usable(const struct kernel *kernel, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(needed_modules); i++) {
        if (is_built_in(kernel->modules, needed_modules[i]))
            continue;
        SCOPED_STRING module = find_module(kernel->modules, needed_modules[i], error);
        if (!module)
            return false;
    }
    return access(kernel->image, R_OK) == 0 ||
           error_set(
               error,
               "you cannot read %s; have root run `chmod a+r` on it, or unpack its package "
               "and that of its modules with `dpkg-deb -x` and name that folder with --kernel",
               kernel->image);
}

static int compare_newest_first(const void *first, const void *second)
{
    return strverscmp(path_name(*(char *const *)second), path_name(*(char *const *)first));
}

bool kernel_find(const char *given, struct kernel *kernel, struct error *error)
{
    SCOPED_STRING root = given ? realpath(given, NULL) : copy_string("");
    if (!root)
        return error_system(error, "--kernel %s", given);
    SCOPED(globfree) glob_t folders = {0};
    view_glob(root, "{usr/,}lib/modules/*", &folders);
    if (folders.gl_pathc)
        qsort(folders.gl_pathv, folders.gl_pathc, sizeof *folders.gl_pathv, compare_newest_first);

    error_format(error, "found no kernel in %s/boot and %s/lib/modules; " KERNEL_ADVICE, root,
                 root);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        kernel_free(kernel);
        const char *folder = folders.gl_pathv[i];
        kernel->modules = copy_string(folder);
        /* Fedora and Arch keep the image beside the modules. */
        kernel->image = access(PATH("%s/vmlinuz", folder), F_OK) == 0
                            ? format_string("%s/vmlinuz", folder)
                            : format_string("%s/boot/vmlinuz-%s", root, path_name(folder));
        if (access(kernel->image, F_OK) == 0 && check_usable(kernel, error))
            return true;
    }
    return false;
}

void kernel_free(struct kernel *kernel)
{
    free(kernel->image);
    free(kernel->modules);
    *kernel = (struct kernel){0};
}

/* A file in memory, or -1. Bytes that are not compressed are taken as they are. */
static int decompress(struct slice bytes, struct error *error)
{
    size_t i = 0;
    while (i < COUNT_OF(compressors) && !slice_starts_with(bytes, compressors[i].magic))
        i++;
    if (i == COUNT_OF(compressors))
        return memory_file("plain", bytes, error);

    const char *program = compressors[i].program;
    SCOPED_DESCRIPTOR input = memory_file("packed", bytes, error);
    int output =
        input >= 0 && lseek(input, 0, SEEK_SET) == 0 ? memory_file_empty("plain", error) : -1;
    struct process_plan plan = {
        .program = program,
        .arguments = (const char *const[]){program, "-dc", NULL},
        .environment = (const char *const[]){NULL},
        .descriptors = {input, output, -1},
        .descriptor_count = 3,
    };
    int status = 0;
    if (output < 0 || !process_run(&plan, -1, &status, error) || status != 0)
        descriptor_close(&output);
    if (status != 0)
        process_describe_end(program, status, error);
    return output;
}

struct module_reader {
    const char *folder;
    void (*take)(void *context, struct slice contents);
    void *context;
    struct words seen;
};

/* NOLINTNEXTLINE(misc-no-recursion): no module is visited twice. */
static bool read_module(struct module_reader *reader, const char *name, struct error *error)
{
    if (words_have(&reader->seen, name) || is_built_in(reader->folder, name))
        return true;
    WORDS_ADD(&reader->seen, name);

    SCOPED_STRING path = find_module(reader->folder, name, error);
    SCOPED(buffer_free) struct buffer packed = {0};
    SCOPED(buffer_free) struct buffer plain = {0};
    if (!path || !file_read_regular(path, FILE_LIMIT, &packed, error))
        return false;
    SCOPED_DESCRIPTOR file = decompress(buffer_slice(&packed), error);
    if (file < 0 || !descriptor_read_all(file, FILE_LIMIT, &plain, error))
        return error_wrap(error, "cannot unpack the module %s", name);

    /* A package that was only unpacked has no modules.dep, so this asks the module itself. */
    struct slice key = SLICE("\0depends=");
    struct slice contents = buffer_slice(&plain);
    struct slice list =
        slice_before(slice_drop(contents, slice_search(contents, key) + key.length), '\0');
    for (struct slice other; slice_next(&list, ',', &other);) {
        SCOPED_STRING other_name = format_string("%.*s", SLICE_PRINT(other));
        if (!read_module(reader, other_name, error))
            return false;
    }
    reader->take(reader->context, contents);
    return true;
}

bool kernel_read_modules(const char *folder, void (*take)(void *context, struct slice contents),
                         void *context, struct error *error)
{
    struct module_reader reader = {.folder = folder, .take = take, .context = context};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(needed_modules); i++)
        ok = read_module(&reader, needed_modules[i], error);
    words_free(&reader.seen);
    return ok;
}

static size_t get_little_endian(struct slice bytes, size_t offset, size_t width)
{
    uint32_t number = 0;
    struct slice field = slice_take(slice_drop(bytes, offset), width);
    if (field.length)
        memcpy(&number, field.data, field.length);
    return le32toh(number);
}

/* Looks for the end of the note's header: the type XEN_ELFNOTE_PHYS32_ENTRY, and the name. */
static bool has_pvh_entry(int file)
{
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    struct slice contents = slice_bytes(bytes, size);
    bool has_entry = slice_starts_with(contents, SLICE("\177ELF")) &&
                     slice_search(contents, SLICE("\x12\0\0\0Xen\0")) < size;
    munmap(bytes, size);
    return has_entry;
}

int kernel_unpack(const char *image)
{
    struct error ignored;
    SCOPED(buffer_free) struct buffer packed = {0};
    if (!file_read_regular(image, FILE_LIMIT, &packed, &ignored))
        return -1;
    struct slice bytes = buffer_slice(&packed);
    size_t start = (get_little_endian(bytes, SETUP_SECTORS_AT, 1) + 1) * SECTOR_SIZE +
                   get_little_endian(bytes, PAYLOAD_OFFSET_AT, 4);
    /* The kernel's build appends the unpacked size to the compressed stream. */
    size_t length = get_little_endian(bytes, PAYLOAD_LENGTH_AT, 4) - sizeof(uint32_t);
    int file = decompress(slice_take(slice_drop(bytes, start), length), &ignored);
    if (file >= 0 && !has_pvh_entry(file))
        descriptor_close(&file);
    return file;
}
