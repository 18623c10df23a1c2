#include "broker/vault.h"

#include <sodium.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/http/message.h"

struct slot {
    size_t length;
    char value[SECRET_LIMIT];
};

struct vault {
    size_t count;
    struct slot *slots;
};

struct vault *vault_new(size_t count, struct error *error)
{
    /* sodium_malloc() succeeds even if it cannot lock; sodium_mlock() says so. */
    size_t size = count * sizeof(struct slot);
    struct slot *slots = sodium_malloc(size);
    if (!slots || sodium_mlock(slots, size) != 0) {
        error_format_system(error, "cannot lock %zu KiB of memory for secrets (see ulimit -l)",
                            size / 1024);
        sodium_free(slots);
        return NULL;
    }
    memset(slots, 0, size);
    struct vault *vault = allocate(sizeof *vault);
    *vault = (struct vault){count, slots};
    return vault;
}

void vault_free(struct vault *vault)
{
    if (vault)
        sodium_free(vault->slots);
    free(vault);
}

static struct slice without_wrapping(struct slice text)
{
    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        text = slice_drop(text, 3);
    while (slice_ends_with(text, SLICE("\n")) || slice_ends_with(text, SLICE("\r")))
        text.length--;
    return text;
}

static bool store(struct slot *slot, struct slice value, struct error *error)
{
    if (value.length == 0)
        return error_set(error, "it is empty");
    if (value.length > SECRET_LIMIT)
        return error_set(error, "it is longer than %zu bytes", SECRET_LIMIT);
    if (!http_is_field_value(value))
        return error_set(error, "it must be one line, with no control character and no space at "
                                "either end");
    memcpy(slot->value, value.data, value.length);
    slot->length = value.length;
    return true;
}

bool vault_load(struct vault *vault, size_t index, int descriptor, struct error *error)
{
    REQUIRE(index < vault->count);
    struct buffer contents = {0};
    bool ok = descriptor_read_all(descriptor, 2 * SECRET_LIMIT, &contents, error) &&
              store(&vault->slots[index], without_wrapping(buffer_slice(&contents)), error);
    buffer_free(&contents);
    return ok;
}

struct slice vault_value(const struct vault *vault, size_t index)
{
    REQUIRE(index < vault->count);
    return slice_bytes(vault->slots[index].value, vault->slots[index].length);
}
