#include "sandbox/workspace/content.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/path.h"

enum {
    BLOCK_SIZE = 64 * 1024,
};

bool content_open(int root, const char *path, struct content *content, struct error *error)
{
    *content = NO_CONTENT;
    SCOPED_DESCRIPTOR found = path_open(root, path, O_PATH);
    if (found < 0)
        return is_absence(errno) || error_system(error, "cannot read it");
    bool ok = fstat(found, &content->status) == 0 || error_system(error, "cannot read it");
    if (ok && S_ISREG(content->status.st_mode)) {
        content->descriptor = open(descriptor_path(found).text, O_RDONLY | O_CLOEXEC);
        ok = content->descriptor >= 0 || error_system(error, "cannot read it");
    } else if (ok && S_ISLNK(content->status.st_mode)) {
        char destination[PATH_MAX];
        ssize_t length = readlinkat(found, "", destination, sizeof destination);
        ok = length < 0
                 ? error_system(error, "cannot read it")
                 : content_set_text(content, slice_bytes(destination, (size_t)length), error);
    }
    return ok;
}

bool content_set_text(struct content *content, struct slice text, struct error *error)
{
    descriptor_close(&content->descriptor);
    content->descriptor = memory_file("content", text, error);
    content->status.st_size = (off_t)text.length;
    return content->descriptor >= 0;
}

void content_close(struct content *content)
{
    descriptor_close(&content->descriptor);
}

static bool is_zeros(const char *block, size_t length)
{
    return block[0] == 0 && memcmp(block, block + 1, length - 1) == 0;
}

static void hash_number(crypto_generichash_state *hash, off_t number)
{
    uint64_t bytes = htobe64((uint64_t)number);
    crypto_generichash_update(hash, (const uint8_t *)&bytes, sizeof bytes);
}

/* Blocks of zeros are neither written nor hashed, so a huge file with holes costs nothing. */
static bool copy_blocks(int from, off_t size, int to, crypto_generichash_state *hash, char *block)
{
    for (off_t at = 0; at < size; at += BLOCK_SIZE) {
        off_t data = size > BLOCK_SIZE ? lseek(from, at, SEEK_DATA) : at;
        if (data < 0 || data >= size)
            return data >= 0 || errno == ENXIO;
        at = data - data % BLOCK_SIZE;
        size_t length = size_min(BLOCK_SIZE, (size_t)(size - at));
        ssize_t count = pread(from, block, length, at);
        if (count <= 0)
            return count == 0;
        memset(block + count, 0, length - (size_t)count);
        if (is_zeros(block, length))
            continue;
        if (hash) {
            hash_number(hash, at);
            crypto_generichash_update(hash, (const uint8_t *)block, length);
        }
        errno = ENOSPC; /* what a short write means */
        if (to >= 0 && pwrite(to, block, length, at) != (ssize_t)length)
            return false;
    }
    return true;
}

bool content_copy(const struct content *content, int to, uint8_t digest[DIGEST_SIZE],
                  struct error *error)
{
    off_t size = content->descriptor < 0 ? 0 : content->status.st_size;
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, DIGEST_SIZE);
    hash_number(&hash, size);
    char *block = allocate_raw(BLOCK_SIZE);
    bool ok = (copy_blocks(content->descriptor, size, to, digest ? &hash : NULL, block) &&
               (to < 0 || lseek(to, 0, SEEK_END) == size || ftruncate(to, size) == 0)) ||
              error_system(error, "cannot copy it");
    sodium_memzero(block, size_min(BLOCK_SIZE, (size_t)size));
    free(block);
    if (digest)
        crypto_generichash_final(&hash, digest, DIGEST_SIZE);
    return ok;
}

/* Once the bytes show, the other side may append to them, so nothing is cut off after that. */
bool content_copy_over(const struct content *content, int to, struct error *error)
{
    SCOPED_STRING wanted = allocate_raw(2 * BLOCK_SIZE);
    char *present = wanted + BLOCK_SIZE;
    off_t size = content->status.st_size;
    bool ok = lseek(to, 0, SEEK_END) <= size || ftruncate(to, size) == 0;
    for (off_t at = 0; ok && at < size; at += BLOCK_SIZE) {
        ssize_t count =
            pread(content->descriptor, wanted, size_min(BLOCK_SIZE, (size_t)(size - at)), at);
        ok = count >= 0;
        if (count > 0 && (pread(to, present, (size_t)count, at) != count ||
                          memcmp(wanted, present, (size_t)count) != 0)) {
            errno = ENOSPC;
            ok = pwrite(to, wanted, (size_t)count, at) == count;
        }
    }
    /* It is too short only if the source has shrunk meanwhile. */
    return (ok && (lseek(to, 0, SEEK_END) >= size || ftruncate(to, size) == 0)) ||
           error_system(error, "cannot write it");
}

bool content_equal(const struct content *a, const struct content *b)
{
    if (carried_mode(&a->status) != carried_mode(&b->status))
        return false;
    if (a->descriptor < 0)
        return b->descriptor < 0;
    uint8_t first[DIGEST_SIZE];
    uint8_t second[DIGEST_SIZE];
    struct error ignored;
    return a->status.st_size == b->status.st_size && content_copy(a, -1, first, &ignored) &&
           content_copy(b, -1, second, &ignored) && memcmp(first, second, DIGEST_SIZE) == 0;
}

bool content_stamp(const struct content *content, int file, bool with_time)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, content->status.st_mtim};
    return fchmod(file, content->status.st_mode & ACCESSPERMS) == 0 &&
           (!with_time || futimens(file, times) == 0);
}

bool link_descriptor(int file, int folder, const char *name)
{
    return linkat(AT_FDCWD, descriptor_path(file).text, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

bool content_make_link(const struct content *content, int folder, const char *name)
{
    char destination[PATH_MAX] = {0};
    return pread(content->descriptor, destination, sizeof destination - 1, 0) >= 0 &&
           symlinkat(destination, folder, name) == 0;
}

static bool place_file(const struct content *content, int folder, const char *name, bool may_link,
                       struct error *error)
{
    struct stat status;
    if (may_link && fstat(content->descriptor, &status) == 0 &&
        status.st_mode == carried_mode(&content->status) &&
        link_descriptor(content->descriptor, folder, name))
        return true;
    SCOPED_DESCRIPTOR file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (file >= 0 || error_system(error, "cannot copy it")) &&
           content_copy(content, file, NULL, error) &&
           (content_stamp(content, file, true) || error_system(error, "cannot copy it"));
}

bool content_place(const struct content *content, int root, const char *path, int model,
                   bool may_link, struct error *error)
{
    mode_t mode = content->status.st_mode;
    if (!(S_ISDIR(mode) ? tree_make_folder : tree_make_room)(root, path, model, error))
        return false;
    SCOPED_DESCRIPTOR folder = tree_open_parent(root, path);
    const char *name = path_name(path);
    bool ok = true;
    if (S_ISREG(mode))
        ok = place_file(content, folder, name, may_link, error);
    else if (S_ISLNK(mode))
        ok = content_make_link(content, folder, name) || error_system(error, "cannot copy it");
    else if (S_ISDIR(mode))
        ok = fchmodat(folder, name, mode & ACCESSPERMS, 0) == 0 ||
             error_system(error, "cannot copy it");
    return ok || error_wrap(error, "%s", path);
}

bool tree_write(int root, const char *path, struct slice text, struct error *error)
{
    SCOPED(content_close)
    struct content content = {{.st_mode = S_IFREG | 0644, .st_mtim.tv_nsec = UTIME_NOW}, -1};
    return content_set_text(&content, text, error) &&
           content_place(&content, root, path, NO_TREE, false, error);
}

bool tree_copy(int from_root, const char *from, int to_root, const char *to, bool may_link,
               struct error *error)
{
    SCOPED(words_free) struct words paths = {0};
    bool ok = tree_list_all(from_root, from, &paths) || error_system(error, "cannot list %s", from);
    for (size_t i = 0; ok && i < paths.count; i++) {
        const char *path = paths.items[i];
        SCOPED_STRING target = format_string("%s%s", to, path + strlen(from));
        SCOPED(content_close) struct content content = NO_CONTENT;
        ok = content_open(from_root, path, &content, error) || error_wrap(error, "%s", path);
        if (ok && S_ISDIR(content.status.st_mode)) {
            content.status.st_mode |= S_IRWXU;
            ok =
                !tree_is_opaque(from_root, path) || tree_make_room(to_root, target, NO_TREE, error);
        }
        if (ok && content.status.st_mode)
            ok = content_place(&content, to_root, target, NO_TREE, may_link, error);
    }
    return ok;
}
