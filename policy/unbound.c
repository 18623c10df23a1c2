#include "policy/unbound.h"

#include "lib/base/encoding.h"
#include "lib/url/destination.h"

enum {
    TAIL_LENGTH = 1 + 2 * UNBOUND_DIGEST_SIZE, /* a dash and the digest */
};

static bool is_name_character(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '_';
}

static void write_name(struct buffer *output, struct slice name)
{
    while (name.length && !ascii_is_letter(name.data[0]) && name.data[0] != '_')
        name = slice_drop(name, 1);
    name = name.length ? slice_take(name, UNBOUND_NAME_LIMIT) : SLICE("SECRET");
    for (size_t i = 0; i < name.length; i++)
        buffer_put_u8(output, is_name_character(name.data[i]) ? (uint8_t)name.data[i] : '_');
}

void unbound_write(struct buffer *output, struct slice name,
                   const uint8_t digest[UNBOUND_DIGEST_SIZE])
{
    buffer_append(output, SLICE(UNBOUND_PREFIX));
    write_name(output, name);
    buffer_put_u8(output, '-');
    encode_hex(output, slice_bytes(digest, UNBOUND_DIGEST_SIZE));
}

static struct slice read_name(struct slice text)
{
    if (!slice_starts_with(text, SLICE(UNBOUND_PREFIX)))
        return (struct slice){0};
    text = slice_drop(text, SLICE(UNBOUND_PREFIX).length);
    size_t length = 0;
    while (length < text.length && length < UNBOUND_NAME_LIMIT &&
           is_name_character(text.data[length]))
        length++;

    struct slice tail = slice_take(slice_drop(text, length), TAIL_LENGTH);
    bool ok = tail.length == TAIL_LENGTH && tail.data[0] == '-' && !ascii_is_digit(text.data[0]);
    for (size_t i = 1; ok && i < tail.length; i++)
        ok = hex_digit_value(tail.data[i]) >= 0;
    return slice_take(text, ok ? length : 0);
}

size_t unbound_length(struct slice text)
{
    size_t length = read_name(text).length;
    return length ? SLICE(UNBOUND_PREFIX).length + length + TAIL_LENGTH : 0;
}

struct slice unbound_find_name(struct slice text)
{
    while (text.length > SLICE(UNBOUND_PREFIX).length + TAIL_LENGTH) {
        text = slice_drop(text, slice_search(text, SLICE(UNBOUND_PREFIX)));
        struct slice name = read_name(text);
        if (name.length)
            return name;
        text = slice_drop(text, 1);
    }
    return (struct slice){0};
}

void unbound_write_advice(struct buffer *output, struct slice name, struct slice host,
                          uint16_t port, bool is_cleartext)
{
    buffer_append(output, SLICE("if that host should get the key, run `keyhole secret set "));
    write_name(output, name);
    buffer_append(output, SLICE("` (or `keyhole secret import .env`) and add to the policy "
                                "`secrets: {"));
    write_name(output, name);
    buffer_append(output, SLICE(": {to: [\""));
    encode_ascii(output, slice_take(host, HOST_LIMIT), SLICE("\"\\`* "));
    if (!is_cleartext && port != scheme_default_port(SCHEME_HTTPS))
        buffer_printf(output, ":%u", port);
    buffer_append(output, SLICE("\"]}}`"));
    if (is_cleartext)
        buffer_append(output, SLICE(", and send it over HTTPS"));
}
