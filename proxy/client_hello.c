#include "proxy/client_hello.h"

#include "lib/base/buffer.h"
#include "lib/base/reader.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_MAJOR_VERSION = 3,
    RECORD_LIMIT = 16384,
    HANDSHAKE_CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_SIZE = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ENCRYPTED_HELLO = 0xfe0d,
    EXTENSION_ENCRYPTED_NAME = 0xffce, /* its forerunner */
    NAME_TYPE_HOST = 0,
};

/* Bytes behind a length of `width` bytes (RFC 8446 section 3.4). */
static struct slice read_vector(struct reader *reader, size_t width)
{
    return reader_bytes(reader, (size_t)reader_number(reader, width));
}

/* RFC 6066 section 3. Exactly one name: of two, we and the origin might each believe another. */
static bool read_server_name(struct slice extension, struct client_hello *hello)
{
    struct reader outer = reader_of(extension);
    struct reader list = reader_of(read_vector(&outer, 2));
    uint8_t type = reader_u8(&list);
    struct slice name = read_vector(&list, 2);
    if (!reader_done(&outer) || !reader_done(&list) || type != NAME_TYPE_HOST || name.length == 0 ||
        name.length > sizeof hello->server_name || hello->server_name_length > 0)
        return false;
    memcpy(hello->server_name, name.data, name.length);
    hello->server_name_length = name.length;
    return true;
}

/* RFC 8446 section 4.1.2. */
static bool read_hello(struct slice body, struct client_hello *hello)
{
    struct reader reader = reader_of(body);
    reader_bytes(&reader, VERSION_AND_RANDOM_SIZE);
    read_vector(&reader, 1); /* session */
    read_vector(&reader, 2); /* cipher suites */
    read_vector(&reader, 1); /* compression methods */
    /* Before TLS 1.3, extensions are optional. */
    if (reader_done(&reader))
        return true;

    struct reader extensions = reader_of(read_vector(&reader, 2));
    while (extensions.rest.length) {
        uint16_t type = reader_u16(&extensions);
        struct slice extension = read_vector(&extensions, 2);
        hello->hides_name |= type == EXTENSION_ENCRYPTED_HELLO || type == EXTENSION_ENCRYPTED_NAME;
        if (type == EXTENSION_SERVER_NAME && !read_server_name(extension, hello))
            return false;
    }
    return reader_done(&extensions) && reader_done(&reader);
}

/* RFC 8446 section 4. `message` is the contents of the records so far, and not empty. */
static enum client_hello_result read_message(struct slice message, struct client_hello *hello)
{
    struct reader reader = reader_of(message);
    uint8_t type = reader_u8(&reader);
    size_t length = (size_t)reader_number(&reader, 3);
    if (type != HANDSHAKE_CLIENT_HELLO || length > CLIENT_HELLO_LIMIT)
        return CLIENT_HELLO_MALFORMED;
    struct slice body = reader_bytes(&reader, length);
    if (reader.failed)
        return CLIENT_HELLO_INCOMPLETE;
    return reader_done(&reader) && read_hello(body, hello) ? CLIENT_HELLO_COMPLETE
                                                           : CLIENT_HELLO_MALFORMED;
}

/* RFC 8446 section 5.1. Adds one record's contents to `message`, and reads that. */
static enum client_hello_result read_record(struct reader *records, struct buffer *message,
                                            struct client_hello *hello)
{
    if (reader_u8(records) != RECORD_HANDSHAKE)
        return CLIENT_HELLO_MALFORMED;
    uint16_t version = reader_u16(records);
    uint16_t length = reader_u16(records);
    if (records->failed)
        return CLIENT_HELLO_INCOMPLETE;
    if (version >> 8 != RECORD_MAJOR_VERSION || length == 0 || length > RECORD_LIMIT)
        return CLIENT_HELLO_MALFORMED;
    buffer_append(message, reader_bytes(records, length));
    return records->failed ? CLIENT_HELLO_INCOMPLETE : read_message(buffer_slice(message), hello);
}

enum client_hello_result client_hello_parse(struct slice input, struct client_hello *hello)
{
    struct reader records = reader_of(slice_take(input, CLIENT_HELLO_LIMIT));
    struct buffer message = {0};
    enum client_hello_result result = CLIENT_HELLO_INCOMPLETE;
    hello->server_name_length = 0;
    hello->hides_name = false;
    while (result == CLIENT_HELLO_INCOMPLETE && records.rest.length)
        result = read_record(&records, &message, hello);
    buffer_free(&message);

    if (result == CLIENT_HELLO_INCOMPLETE && input.length >= CLIENT_HELLO_LIMIT)
        result = CLIENT_HELLO_MALFORMED;
    if (result != CLIENT_HELLO_COMPLETE)
        hello->server_name_length = 0;
    return result;
}
