#include "lib/http/websocket.h"

#include <openssl/evp.h>

#include "lib/base/encoding.h"

/* Empty unless the field occurs exactly once. */
static struct slice find_only(const struct http_fields *fields, struct slice name)
{
    struct slice value = {0};
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_fold(fields->items[i].name, name)) {
            value = fields->items[i].value;
            count++;
        }
    }
    return count == 1 ? value : (struct slice){0};
}

void websocket_expect(const struct http_head *request, char accept[WEBSOCKET_ACCEPT_SIZE])
{
    struct slice key = find_only(&request->fields, SLICE("Sec-WebSocket-Key"));
    struct buffer text = {0};
    buffer_append(&text, key);
    buffer_append(&text, SLICE("258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    bool hashed = EVP_Digest(text.data, buffer_length(&text), digest, &length, EVP_sha1(), NULL);
    buffer_clear(&text);
    if (hashed && key.length)
        encode_base64(&text, slice_bytes(digest, length));
    slice_to_string(buffer_slice(&text), accept, WEBSOCKET_ACCEPT_SIZE);
    buffer_free(&text);
}

bool websocket_is_accepted(const struct http_head *reply, const char accept[WEBSOCKET_ACCEPT_SIZE])
{
    return accept[0] && slice_is(find_only(&reply->fields, SLICE("Sec-WebSocket-Accept")), accept);
}
