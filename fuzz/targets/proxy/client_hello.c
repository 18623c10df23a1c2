/* A TLS ClientHello. More input never changes a verdict, and neither does the size of records. */
#include "proxy/client_hello.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"
#include "lib/base/buffer.h"
#include "lib/base/reader.h"

static struct slice name_of(const struct client_hello *hello)
{
    PROPERTY(hello->server_name_length <= sizeof hello->server_name);
    return slice_bytes(hello->server_name, hello->server_name_length);
}

static void require_same(struct slice input, enum client_hello_result result,
                         const struct client_hello *hello)
{
    struct client_hello other;
    PROPERTY(client_hello_parse(input, &other) == result);
    PROPERTY(slice_equal(name_of(&other), name_of(hello)));
    PROPERTY(result != CLIENT_HELLO_COMPLETE || other.hides_name == hello->hides_name);
}

static void check_smaller_records(struct slice input, const struct client_hello *hello)
{
    struct buffer smaller = {0};
    for (struct reader records = reader_of(input); records.rest.length;) {
        struct slice type_and_version = reader_bytes(&records, 3);
        struct slice contents = reader_bytes(&records, reader_u16(&records));
        struct pieces pieces = pieces_of(contents, CUT_AT_RANDOM);
        for (struct slice piece; pieces_next(&pieces, &piece);) {
            buffer_append(&smaller, type_and_version);
            buffer_put_u16(&smaller, (uint16_t)piece.length);
            buffer_append(&smaller, piece);
        }
    }
    if (buffer_length(&smaller) <= CLIENT_HELLO_LIMIT)
        require_same(buffer_slice(&smaller), CLIENT_HELLO_COMPLETE, hello);
    buffer_free(&smaller);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct client_hello hello = {0};
    enum client_hello_result result = CLIENT_HELLO_INCOMPLETE;
    struct pieces pieces = pieces_of(fuzz_input(data, size), CUT_AT_RANDOM);
    for (struct slice piece; result == CLIENT_HELLO_INCOMPLETE && pieces_next(&pieces, &piece);) {
        result = client_hello_parse(slice_bytes(data, size - pieces.rest.length), &hello);
        PROPERTY(result == CLIENT_HELLO_COMPLETE || hello.server_name_length == 0);
    }
    if (size)
        require_same(fuzz_input(data, size), result, &hello);
    PROPERTY(result != CLIENT_HELLO_INCOMPLETE || size < CLIENT_HELLO_LIMIT);
    if (result == CLIENT_HELLO_COMPLETE)
        check_smaller_records(fuzz_input(data, size), &hello);
    return 0;
}
