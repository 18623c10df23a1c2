#include "policy/method.h"

#include "lib/base/memory.h"

static const struct slice names[] = {
    SLICE_INIT("GET"),    SLICE_INIT("HEAD"),   SLICE_INIT("POST"),     SLICE_INIT("PUT"),
    SLICE_INIT("PATCH"),  SLICE_INIT("DELETE"), SLICE_INIT("OPTIONS"),  SLICE_INIT("TRACE"),
    SLICE_INIT("QUERY"),  SLICE_INIT("PURGE"),  SLICE_INIT("PROPFIND"), SLICE_INIT("PROPPATCH"),
    SLICE_INIT("MKCOL"),  SLICE_INIT("COPY"),   SLICE_INIT("MOVE"),     SLICE_INIT("LOCK"),
    SLICE_INIT("UNLOCK"), SLICE_INIT("REPORT"), SLICE_INIT("SEARCH"),   SLICE_INIT("WEBSOCKET"),
};
_Static_assert(COUNT_OF(names) <= 8 * sizeof(method_set), "a bit for each method");
_Static_assert(METHOD_WEBSOCKET == 1 << (COUNT_OF(names) - 1), "the last");

static method_set find(struct slice name, bool (*equal)(struct slice, struct slice))
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (equal(name, names[i]))
            return (method_set)1 << i;
    }
    return 0;
}

method_set method_find(struct slice name)
{
    return find(name, slice_equal);
}

method_set method_find_fold(struct slice name)
{
    return find(name, slice_equal_fold);
}

void method_set_write(method_set methods, struct buffer *output)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (methods >> i & 1) {
            buffer_append(output, names[i]);
            if (methods >> i > 1)
                buffer_put_u8(output, ',');
        }
    }
}

bool method_is_echoed(struct slice method)
{
    return slice_equal_fold(method, SLICE("TRACE")) || slice_equal_fold(method, SLICE("TRACK"));
}
