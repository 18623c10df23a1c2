#include "ipc/created_refs.h"

#include <sodium.h>

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

struct ref_id ref_id_make(struct slice tenant, struct slice repository, struct slice ref)
{
    struct ref_id id;
    SCOPED(buffer_free) struct buffer parts = {0};
    buffer_put_string(&parts, tenant);
    crypto_generichash(id.tenant, sizeof id.tenant, (uint8_t *)parts.data, parts.end, NULL, 0);
    buffer_put_string(&parts, repository);
    buffer_put_string(&parts, ref);
    crypto_generichash(id.ref, sizeof id.ref, (uint8_t *)parts.data, parts.end, NULL, 0);
    return id;
}

void ref_id_write(const struct ref_id *id, struct buffer *output)
{
    encode_hex(output, slice_bytes(id, sizeof *id));
}

bool ref_id_parse(struct slice text, struct ref_id *id)
{
    return text.length == 2 * sizeof *id &&
           sodium_hex2bin((uint8_t *)id, sizeof *id, text.data, text.length, NULL, NULL, NULL) == 0;
}

/* The offset of the first id that starts with these bytes, or else the set's length. */
static size_t find(const struct buffer *set, const void *start, size_t length)
{
    struct slice all = buffer_slice(set);
    size_t offset = 0;
    while (offset < all.length && memcmp(all.data + offset, start, length) != 0)
        offset += sizeof(struct ref_id);
    return offset;
}

static void remove_at(struct buffer *set, size_t offset)
{
    if (offset == buffer_length(set))
        return;
    size_t length = buffer_length(set) - sizeof(struct ref_id);
    char *gap = set->data + set->start + offset;
    memmove(gap, gap + sizeof(struct ref_id), length - offset);
    buffer_truncate(set, length);
}

bool created_refs_have(const struct buffer *set, const struct ref_id *id)
{
    return find(set, id, sizeof *id) < buffer_length(set);
}

void created_refs_change(struct buffer *set, const struct ref_id *id, bool exists)
{
    remove_at(set, find(set, id, sizeof *id));
    if (!exists)
        return;
    struct slice all = buffer_slice(set);
    size_t count = 0;
    for (size_t offset = 0; offset < all.length; offset += sizeof *id)
        count += memcmp(all.data + offset, id->tenant, sizeof id->tenant) == 0;
    if (count >= TENANT_REFS_LIMIT)
        remove_at(set, find(set, id->tenant, sizeof id->tenant));
    else if (all.length / sizeof *id >= CREATED_REFS_LIMIT)
        remove_at(set, 0);
    buffer_append(set, slice_bytes(id, sizeof *id));
}
