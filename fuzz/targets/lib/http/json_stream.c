/* The stream takes the same objects as json_text_check(), and any split gives the same tokens. */
#include "lib/http/json_stream.h"

#include "fuzz/fuzz.h"
#include "lib/http/json_text.h"

static bool transcribe(struct slice text, size_t piece_size, struct buffer *tokens)
{
    struct json_stream stream = {0};
    for (; text.length; text = slice_drop(text, piece_size)) {
        for (struct slice piece = slice_take(text, piece_size); piece.length;) {
            enum json_token token = json_stream_next(&stream, &piece);
            if (token == JSON_TOKEN_ERROR)
                return false;
            if (token != JSON_TOKEN_MORE) {
                buffer_put_u8(tokens, (uint8_t)token);
                buffer_put_string(tokens, json_stream_text(&stream));
            }
        }
    }
    return json_stream_is_complete(&stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    struct buffer whole = {0};
    struct buffer split = {0};
    bool is_taken = transcribe(text, SIZE_MAX, &whole);
    PROPERTY(is_taken == transcribe(text, 1 + size % 3, &split));
    PROPERTY(slice_equal(buffer_slice(&whole), buffer_slice(&split)));
    bool is_object = slice_starts_with(json_text_check(text, JSON_STRINGS_WELL_FORMED), SLICE("{"));
    PROPERTY(is_taken == is_object || (is_object && size / 2 > JSON_STREAM_DEPTH_LIMIT));
    buffer_free(&whole);
    buffer_free(&split);
    return 0;
}
