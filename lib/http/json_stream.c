#include "lib/http/json_stream.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "lib/http/json_text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* What the next byte may be. */
enum state {
    STATE_START,
    STATE_NAME_OR_END,
    STATE_NAME,
    STATE_COLON,
    STATE_VALUE_OR_END,
    STATE_VALUE,
    STATE_COMMA_OR_END,
    STATE_COMPLETE,
    /* From here on, space is not skipped. */
    STATE_LITERAL,
    STATE_STRING,
    STATE_CHARACTER,
    STATE_ESCAPE,
    STATE_CODE_UNIT,
    STATE_FAILED,
};

static enum json_token enter(struct json_stream *stream, enum state state, enum json_token token)
{
    stream->state = (int)state;
    return token;
}

static enum json_token fail(struct json_stream *stream)
{
    return enter(stream, STATE_FAILED, JSON_TOKEN_ERROR);
}

static void keep(struct json_stream *stream, struct slice bytes)
{
    struct slice kept = slice_take(bytes, JSON_STREAM_TEXT_LIMIT - json_stream_text(stream).length);
    if (kept.length)
        memcpy(stream->text + stream->length, kept.data, kept.length);
    stream->length += bytes.length;
}

static enum json_token keep_byte(struct json_stream *stream, uint8_t byte, enum state next)
{
    keep(stream, slice_bytes(&byte, 1));
    return enter(stream, next, JSON_TOKEN_MORE);
}

static bool is_in_literal(char c)
{
    return ascii_is_alphanumeric(c) || c == '-' || c == '+' || c == '.';
}

static enum json_token begin_value(struct json_stream *stream, char c, bool is_name)
{
    stream->length = 0;
    stream->is_name = is_name;
    if (c == '"')
        return enter(stream, STATE_STRING, JSON_TOKEN_MORE);
    if (!is_name && is_in_literal(c))
        return keep_byte(stream, (uint8_t)c, STATE_LITERAL);
    if (is_name || (c != '{' && c != '[') || stream->depth == JSON_STREAM_DEPTH_LIMIT)
        return fail(stream);
    stream->is_object[stream->depth++] = c == '{';
    return c == '{' ? enter(stream, STATE_NAME_OR_END, JSON_TOKEN_OBJECT)
                    : enter(stream, STATE_VALUE_OR_END, JSON_TOKEN_ARRAY);
}

static enum json_token take_comma_or_end(struct json_stream *stream, char c)
{
    bool is_object = stream->is_object[stream->depth - 1];
    if (c == ',')
        return enter(stream, is_object ? STATE_NAME : STATE_VALUE, JSON_TOKEN_MORE);
    if (c != (is_object ? '}' : ']'))
        return fail(stream);
    return enter(stream, --stream->depth ? STATE_COMMA_OR_END : STATE_COMPLETE,
                 is_object ? JSON_TOKEN_OBJECT_END : JSON_TOKEN_ARRAY_END);
}

static enum json_token end_literal(struct json_stream *stream)
{
    if (json_stream_text_is_cut(stream) ||
        !json_text_check(json_stream_text(stream), JSON_STRINGS_WELL_FORMED).length)
        return fail(stream);
    return enter(stream, STATE_COMMA_OR_END, JSON_TOKEN_LITERAL);
}

/* RFC 3629 section 4. A lax decoder could find a quote in other bytes, or miss one. */
static enum json_token begin_character(struct json_stream *stream, uint8_t byte)
{
    if (byte < 0xc2 || byte > 0xf4)
        return fail(stream);
    stream->pending = 1U + (byte >= 0xe0) + (byte >= 0xf0);
    stream->least = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    stream->most = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    return keep_byte(stream, byte, STATE_CHARACTER);
}

static enum json_token continue_character(struct json_stream *stream, uint8_t byte)
{
    if (byte < stream->least || byte > stream->most)
        return fail(stream);
    stream->least = 0x80;
    stream->most = 0xbf;
    return keep_byte(stream, byte, --stream->pending ? STATE_CHARACTER : STATE_STRING);
}

static enum json_token take_escape(struct json_stream *stream, char c)
{
    stream->pending = 4;
    stream->code_unit = 0;
    if (c == 'u')
        return enter(stream, STATE_CODE_UNIT, JSON_TOKEN_MORE);
    char meaning = json_short_escapes[(uint8_t)c];
    return meaning ? keep_byte(stream, (uint8_t)meaning, STATE_STRING) : fail(stream);
}

static enum json_token take_hex_digit(struct json_stream *stream, char c)
{
    int digit = hex_digit_value(c);
    if (digit < 0)
        return fail(stream);
    stream->code_unit = stream->code_unit * 16 + (unsigned)digit;
    if (--stream->pending)
        return JSON_TOKEN_MORE;
    return keep_byte(stream, stream->code_unit < 0x80 ? (uint8_t)stream->code_unit : 0xff,
                     STATE_STRING);
}

/* A byte of a string that does not stand for itself. */
static enum json_token take_special(struct json_stream *stream, char c)
{
    if (c == '"')
        return stream->is_name ? enter(stream, STATE_COLON, JSON_TOKEN_NAME)
                               : enter(stream, STATE_COMMA_OR_END, JSON_TOKEN_STRING);
    return c == '\\' ? enter(stream, STATE_ESCAPE, JSON_TOKEN_MORE)
                     : begin_character(stream, (uint8_t)c);
}

static enum json_token take_byte(struct json_stream *stream, char c)
{
    if (stream->state < STATE_LITERAL && (c == ' ' || c == '\n' || c == '\r' || c == '\t'))
        return JSON_TOKEN_MORE;
    switch ((enum state)stream->state) {
    case STATE_START:
        return c == '{' ? begin_value(stream, c, false) : fail(stream);
    case STATE_NAME_OR_END:
        return c == '}' ? take_comma_or_end(stream, c) : begin_value(stream, c, true);
    case STATE_NAME:
        return begin_value(stream, c, true);
    case STATE_COLON:
        return c == ':' ? enter(stream, STATE_VALUE, JSON_TOKEN_MORE) : fail(stream);
    case STATE_VALUE_OR_END:
        return c == ']' ? take_comma_or_end(stream, c) : begin_value(stream, c, false);
    case STATE_VALUE:
        return begin_value(stream, c, false);
    case STATE_COMMA_OR_END:
        return take_comma_or_end(stream, c);
    case STATE_LITERAL:
        return keep_byte(stream, (uint8_t)c, STATE_LITERAL);
    case STATE_STRING:
        return take_special(stream, c);
    case STATE_CHARACTER:
        return continue_character(stream, (uint8_t)c);
    case STATE_ESCAPE:
        return take_escape(stream, c);
    case STATE_CODE_UNIT:
        return take_hex_digit(stream, c);
    case STATE_COMPLETE:
    case STATE_FAILED:
        break;
    }
    return fail(stream);
}

static size_t count_plain(struct slice text)
{
    size_t count = 0;
    for (uint8_t byte; count < text.length && (byte = (uint8_t)text.data[count]) >= ' ' &&
                       byte < 0x80 && byte != '"' && byte != '\\';)
        count++;
    return count;
}

/* As count_plain(), for one block. */
static inline size_t count_plain_in_block(const char *block)
{
#ifdef __SSE2__
    uint64_t special = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < JSON_STREAM_BLOCK; i += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const void *)(block + i));
        /* The comparison is signed, so it also finds the bytes beyond ASCII. */
        __m128i found = _mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')) |
                        _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')) |
                        _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
        special |= (uint64_t)_mm_movemask_epi8(found) << i;
    }
    return special ? (size_t)__builtin_ctzll(special) : JSON_STREAM_BLOCK;
#else
    return count_plain(slice_bytes(block, JSON_STREAM_BLOCK));
#endif
}

/*
 * Takes a string's plain text and short escapes, which are nearly all of a conversation, and gives
 * the number of bytes. Copying a whole block is faster than copying the part that counts.
 */
static size_t take_text(struct json_stream *stream, struct slice input)
{
    size_t taken = 0;
    size_t length = stream->length;
    while (input.length - taken > JSON_STREAM_BLOCK) {
        char *kept = stream->text + size_min(length, JSON_STREAM_TEXT_LIMIT);
        size_t plain = count_plain_in_block(input.data + taken);
        memcpy(kept, input.data + taken, JSON_STREAM_BLOCK);
        taken += plain;
        length += plain;
        if (plain == JSON_STREAM_BLOCK)
            continue;
        char meaning = json_short_escapes[(uint8_t)input.data[taken + 1]];
        if (input.data[taken] != '\\' || !meaning)
            break;
        kept[plain] = meaning;
        taken += 2;
        length++;
    }
    stream->length = length;
    struct slice rest = slice_drop(input, taken);
    rest.length = count_plain(rest);
    keep(stream, rest);
    return taken + rest.length;
}

enum json_token json_stream_next(struct json_stream *stream, struct slice *input)
{
    enum json_token token = JSON_TOKEN_MORE;
    while (token == JSON_TOKEN_MORE && input->length) {
        if (stream->state == STATE_LITERAL && !is_in_literal(input->data[0]))
            return end_literal(stream);
        if (stream->state == STATE_STRING)
            *input = slice_drop(*input, take_text(stream, *input));
        if (input->length)
            token = take_byte(stream, input->data[0]);
        *input = slice_drop(*input, 1);
    }
    return token;
}

bool json_stream_is_complete(const struct json_stream *stream)
{
    return stream->state == STATE_COMPLETE;
}
