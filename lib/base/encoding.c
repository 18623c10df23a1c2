#include "lib/base/encoding.h"

#include <sodium.h>

#include "lib/base/memory.h"

/* The length of the UTF-8 sequence that starts `text`, or 0 if it is not one (RFC 3629). */
static size_t read_character(struct slice text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)text.data[0];
    *character = first;
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || length > text.length)
        return 0;
    uint32_t value = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)text.data[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | ((uint8_t)text.data[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

static bool starts_with_ascii_word(struct slice text)
{
    uint64_t word = UINT64_MAX;
    if (text.length >= sizeof word)
        memcpy(&word, text.data, sizeof word);
    return !(word & UINT64_C(0x8080808080808080));
}

bool text_is_utf8(struct slice text)
{
    uint32_t character = 0;
    for (size_t length = 1; text.length && length; text = slice_drop(text, length))
        length = starts_with_ascii_word(text) ? sizeof(uint64_t) : read_character(text, &character);
    return text.length == 0;
}

static bool is_printable(uint32_t character)
{
    /* Controls, separators, and the characters that hide or reorder text, or show as nothing. */
    static const uint32_t hidden[][2] = {
        {0x00, 0x1f},       {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},
        {0x61c, 0x61c},     {0x115f, 0x1160},   {0x17b4, 0x17b5},   {0x180b, 0x180f},
        {0x200b, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfffb},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        if (character >= hidden[i][0] && character <= hidden[i][1])
            return false;
    }
    return true;
}

void encode_printable(struct buffer *output, struct slice text)
{
    while (text.length) {
        uint32_t character = 0;
        size_t length = read_character(text, &character);
        if (length && is_printable(character)) {
            buffer_append(output, slice_take(text, length));
        } else {
            buffer_printf(output, "\\x%02x", (uint8_t)text.data[0]);
            length = 1;
        }
        text = slice_drop(text, length);
    }
}

void encode_ascii(struct buffer *output, struct slice text, struct slice also)
{
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (c >= ' ' && c <= '~' && !slice_has(also, c))
            buffer_put_u8(output, (uint8_t)c);
        else
            buffer_printf(output, "\\x%02x", (uint8_t)c);
    }
}

static bool is_plain_json(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

static void put_json_escape(struct buffer *output, uint32_t character)
{
    if (character == '"' || character == '\\')
        buffer_printf(output, "\\%c", (char)character);
    else if (character < 0x10000)
        buffer_printf(output, "\\u%04x", character);
    else
        buffer_printf(output, "\\u%04x\\u%04x", 0xd7c0 + (character >> 10),
                      0xdc00 + (character & 0x3ff));
}

void encode_json_string(struct buffer *output, struct slice text)
{
    buffer_put_u8(output, '"');
    while (text.length) {
        size_t length = 0;
        while (length < text.length && is_plain_json(text.data[length]))
            length++;
        buffer_append(output, slice_take(text, length));
        if (length == 0) {
            uint32_t character = 0;
            length = read_character(text, &character);
            put_json_escape(output, length ? character : 0xfffd);
        }
        text = slice_drop(text, size_max(length, 1));
    }
    buffer_put_u8(output, '"');
}

void encode_shell_word(struct buffer *output, struct slice text)
{
    buffer_put_u8(output, '\'');
    for (size_t i = 0; i < text.length; i++)
        buffer_append(output,
                      text.data[i] == '\'' ? SLICE("'\\''") : slice_bytes(&text.data[i], 1));
    buffer_put_u8(output, '\'');
}

void encode_hex(struct buffer *output, struct slice bytes)
{
    size_t size = 2 * bytes.length + 1;
    sodium_bin2hex(buffer_reserve(output, size), size, (const unsigned char *)bytes.data,
                   bytes.length);
    buffer_commit(output, size - 1);
}

void encode_base64(struct buffer *output, struct slice bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.length, sodium_base64_VARIANT_ORIGINAL);
    sodium_bin2base64(buffer_reserve(output, size), size, (const unsigned char *)bytes.data,
                      bytes.length, sodium_base64_VARIANT_ORIGINAL);
    buffer_commit(output, size - 1);
}

bool decode_base64(struct buffer *output, struct slice text)
{
    /* libsodium 1.0.18 reads a byte above 127 as '/'. */
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] > 127)
            return false;
    }
    int variant = slice_ends_with(text, SLICE("=")) ? sodium_base64_VARIANT_ORIGINAL
                                                    : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;
    unsigned char *bytes = (unsigned char *)buffer_reserve(output, text.length);
    size_t length = 0;
    if (text.length && sodium_base642bin(bytes, text.length, text.data, text.length, NULL, &length,
                                         NULL, variant) != 0) {
        explicit_bzero(bytes, text.length);
        return false;
    }
    buffer_commit(output, length);
    return true;
}

void encode_percent(struct buffer *output, struct slice bytes)
{
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        char c = bytes.data[i];
        if (ascii_is_letter(c) || ascii_is_digit(c) || slice_has(SLICE("-._~"), c)) {
            buffer_put_u8(output, byte);
        } else {
            buffer_put_u8(output, '%');
            buffer_put_u8(output, (uint8_t)digits[byte >> 4]);
            buffer_put_u8(output, (uint8_t)digits[byte & 15]);
        }
    }
}

int hex_digit_value(char digit)
{
    char c = ascii_lower(digit);
    if (ascii_is_digit(c))
        return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

void decode_percent(struct buffer *output, struct slice text, bool plus_is_space)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte == '+' && plus_is_space) {
            byte = ' ';
        } else if (byte == '%' && i + 2 < text.length) {
            int high = hex_digit_value(text.data[i + 1]);
            int low = hex_digit_value(text.data[i + 2]);
            if (high >= 0 && low >= 0) {
                byte = (uint8_t)(high * 16 + low);
                i += 2;
            }
        }
        buffer_put_u8(output, byte);
    }
}
