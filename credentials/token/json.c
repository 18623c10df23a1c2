#include "credentials/token/json.h"

#include <malloc.h>
#include <sodium.h>

static void wipe_and_free(void *memory)
{
    if (memory)
        sodium_memzero(memory, malloc_usable_size(memory));
    free(memory);
}

/* jansson's allocator is global, so this has to precede any thread. */
__attribute__((constructor)) static void make_jansson_wipe(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

json_t *parse_wiped_json(struct slice text)
{
    /* Left to itself, jansson would open /dev/urandom, which confinement forbids. */
    json_object_seed(randombytes_random() | 1);
    return json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
}

struct slice member_text(const json_t *object, const char *name)
{
    return slice_of(json_string_value(json_object_get(object, name)));
}
