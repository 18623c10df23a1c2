#include "credentials/store/format.h"

#include <limits.h>
#include <sodium.h>
#include <stdlib.h>

#include "credentials/store/store.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"
#include "policy/policy.h"

#define MAGIC SLICE("keyhole-store\n")
#define DAMAGED "the store is damaged (%s); restore it from a backup, or move it away to start anew"

enum {
    VERSION = 1,
    /* A file must not be able to make its reader stretch a passphrase without end. */
    PASSES_LIMIT = 16,
    MEMORY_MINIMUM = 8,
    MEMORY_LIMIT = 1024 * 1024,
};

bool store_is_name(struct slice name)
{
    return is_environment_name(name);
}

/* It becomes the last part of a path. */
bool store_is_credential_name(struct slice name)
{
    return name.length > 0 && name.length <= NAME_MAX && ascii_is_alphanumeric(name.data[0]) &&
           slice_is_alphanumeric(name, "._-");
}

static bool comes_before(struct slice a, struct slice b)
{
    size_t shared = size_min(a.length, b.length);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order < 0 : a.length < b.length;
}

/* The index that `name` has, or would have. */
static size_t position_of(const struct store_contents *contents, struct slice name)
{
    size_t low = 0;
    size_t high = contents->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (comes_before(contents->entries[middle].name, name))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct store_contents *contents, size_t index, struct slice name)
{
    return index < contents->count && slice_equal(contents->entries[index].name, name);
}

const struct store_entry *store_contents_find(const struct store_contents *contents,
                                              struct slice name)
{
    size_t index = position_of(contents, name);
    return is_at(contents, index, name) ? &contents->entries[index] : NULL;
}

bool store_contents_put(struct store_contents *contents, struct store_entry entry)
{
    size_t index = position_of(contents, entry.name);
    bool replaces = is_at(contents, index, entry.name);
    if (!replaces) {
        contents->entries = resize_array(contents->entries, contents->count + 1, sizeof entry);
        memmove(&contents->entries[index + 1], &contents->entries[index],
                (contents->count - index) * sizeof entry);
        contents->count++;
    }
    contents->entries[index] = entry;
    return replaces;
}

bool store_contents_remove(struct store_contents *contents, struct slice name)
{
    size_t index = position_of(contents, name);
    if (!is_at(contents, index, name))
        return false;
    contents->count--;
    memmove(&contents->entries[index], &contents->entries[index + 1],
            (contents->count - index) * sizeof *contents->entries);
    return true;
}

void store_contents_free(struct store_contents *contents)
{
    free(contents->entries);
    *contents = (struct store_contents){0};
}

static void compute_checksum(struct slice bytes, uint8_t checksum[STORE_CHECKSUM_SIZE])
{
    REQUIRE(crypto_generichash(checksum, STORE_CHECKSUM_SIZE, (const uint8_t *)bytes.data,
                               bytes.length, NULL, 0) == 0);
}

static bool take_checksum(struct slice *bytes)
{
    if (bytes->length < STORE_CHECKSUM_SIZE)
        return false;
    bytes->length -= STORE_CHECKSUM_SIZE;
    uint8_t checksum[STORE_CHECKSUM_SIZE];
    compute_checksum(*bytes, checksum);
    return memcmp(checksum, bytes->data + bytes->length, sizeof checksum) == 0;
}

static void read_array(struct reader *reader, uint8_t *array, size_t size)
{
    for (size_t i = 0; i < size; i++)
        array[i] = reader_u8(reader);
}

static bool decode_header(struct reader *reader, struct store_header *header)
{
    header->source = reader_choice(reader, STORE_KEY_SOURCE_COUNT);
    header->passes = reader_u32(reader);
    header->memory_kibibytes = reader_u32(reader);
    header->credential = reader_string(reader);
    read_array(reader, header->salt, sizeof header->salt);
    read_array(reader, header->key_check, sizeof header->key_check);

    bool costs_fit = header->source == STORE_KEY_PASSPHRASE
                         ? header->passes > 0 && header->passes <= PASSES_LIMIT &&
                               header->memory_kibibytes >= MEMORY_MINIMUM &&
                               header->memory_kibibytes <= MEMORY_LIMIT
                         : header->passes == 0 && header->memory_kibibytes == 0;
    bool credential_fits = header->source == STORE_KEY_CREDENTIAL
                               ? store_is_credential_name(header->credential)
                               : header->credential.length == 0;
    return !reader->failed && costs_fit && credential_fits;
}

static bool decode_entries(struct reader *reader, struct store_contents *contents)
{
    uint32_t count = reader_u32(reader);
    if (count > reader->rest.length / STORE_SEAL_OVERHEAD)
        return false;
    contents->entries = resize_array(NULL, (size_t)count + 1, sizeof *contents->entries);

    struct slice previous = {0};
    while (contents->count < count) {
        struct slice name = reader_string(reader);
        struct slice sealed = reader_string(reader);
        if (!store_is_name(name) || !comes_before(previous, name) ||
            sealed.length <= STORE_SEAL_OVERHEAD ||
            sealed.length > STORE_SEAL_OVERHEAD + STORE_VALUE_LIMIT)
            return false;
        contents->entries[contents->count++] = (struct store_entry){name, sealed};
        previous = name;
    }
    return reader_done(reader);
}

bool store_decode(struct slice bytes, struct store_contents *contents, struct error *error)
{
    *contents = (struct store_contents){0};
    if (!slice_starts_with(bytes, MAGIC))
        return error_set(error, DAMAGED, "it does not begin as a store does");
    /* Every version ends in this checksum, so that damage is never taken for a newer version. */
    if (!take_checksum(&bytes))
        return error_set(error, DAMAGED, "its checksum is wrong");

    struct reader reader = reader_of(slice_drop(bytes, MAGIC.length));
    uint32_t version = reader_u32(&reader);
    if (version > VERSION)
        return error_set(error, "the store has format %u, from a newer keyhole; upgrade to read it",
                         version);
    if (version != VERSION || !decode_header(&reader, &contents->header))
        return error_set(error, DAMAGED, "its header is not valid");
    return decode_entries(&reader, contents) || error_set(error, DAMAGED, "an entry is not valid");
}

void store_encode(const struct store_contents *contents, struct buffer *bytes)
{
    const struct store_header *header = &contents->header;
    size_t start = buffer_length(bytes);
    buffer_append(bytes, MAGIC);
    buffer_put_u32(bytes, VERSION);
    buffer_put_u8(bytes, (uint8_t)header->source);
    buffer_put_u32(bytes, header->passes);
    buffer_put_u32(bytes, header->memory_kibibytes);
    buffer_put_string(bytes, header->credential);
    buffer_append(bytes, slice_bytes(header->salt, sizeof header->salt));
    buffer_append(bytes, slice_bytes(header->key_check, sizeof header->key_check));
    buffer_put_u32(bytes, (uint32_t)contents->count);
    for (size_t i = 0; i < contents->count; i++) {
        buffer_put_string(bytes, contents->entries[i].name);
        buffer_put_string(bytes, contents->entries[i].sealed);
    }
    uint8_t checksum[STORE_CHECKSUM_SIZE];
    compute_checksum(slice_drop(buffer_slice(bytes), start), checksum);
    buffer_append(bytes, slice_bytes(checksum, sizeof checksum));
}
