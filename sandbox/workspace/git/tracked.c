#include "sandbox/workspace/git/tracked.h"

#include <openssl/evp.h>

#include "lib/base/encoding.h"

enum {
    PATHS_PER_CALL = 256,
    SHA1_LENGTH = 40,
};

void tracked_read(const char *tree, const struct words *paths, struct words *entries)
{
    for (size_t first = 0; first < paths->count; first += PATHS_PER_CALL) {
        SCOPED(words_free) struct words words = {0};
        WORDS_ADD(&words, "-C", tree, "-c", "core.fsmonitor=false", "ls-files", "-z", "--stage",
                  "--");
        for (size_t i = first; i < size_min(paths->count, first + PATHS_PER_CALL); i++)
            WORDS_ADD(&words, paths->items[i] + strlen(tree) + 1);
        SCOPED(buffer_free) struct buffer output = {0};
        struct error ignored;
        if (!git_ask_host((const char *const *)words.items, &output, &ignored))
            buffer_clear(&output);
        for (struct slice rest = buffer_slice(&output), entry; slice_next(&rest, '\0', &entry);)
            words_add(entries, slice_drop(entry, slice_find(entry, ' ') + 1));
    }
}

void blob_id(struct buffer *id, struct slice contents, size_t length)
{
    SCOPED(buffer_free) struct buffer object = {0};
    buffer_printf(&object, "blob %zu%c", contents.length, '\0');
    buffer_append(&object, contents);
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (EVP_Digest(buffer_slice(&object).data, buffer_length(&object), digest, &size,
                   length == SHA1_LENGTH ? EVP_sha1() : EVP_sha256(), NULL) == 1)
        encode_hex(id, slice_bytes(digest, size));
}

bool tracked_has(const struct words *entries, const char *tree, const char *path,
                 struct slice contents)
{
    if (!entries->count)
        return false;
    SCOPED(buffer_free) struct buffer entry = {0};
    blob_id(&entry, contents, strcspn(entries->items[0], " "));
    buffer_printf(&entry, " 0\t%s", path + strlen(tree) + 1);
    return words_have(entries, buffer_string(&entry));
}
