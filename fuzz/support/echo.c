#include "fuzz/support/echo.h"

#include <sodium.h>

#include "fuzz/fuzz.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

/* One for each alphabet. The last is long enough for a sieve, with escapes undone too. */
static const struct slice keys[ECHO_KEY_COUNT] = {
    SLICE_INIT("sk-0123/4567+89ab_cdef="),
    SLICE_INIT("pw:\"01\\23\"&4567!89ab"),
    SLICE_INIT("correct horse battery"),
    SLICE_INIT("cl\u00e9-\u20ac-\U0001f511-0123456789abcdefghijklmn"),
};

enum form {
    FORM_PLAIN = 0xf8,
    FORM_FIRST_HALF,
    FORM_SECOND_HALF,
    FORM_PERCENT,
    FORM_JSON,
    FORM_BASE64,
    FORM_END,
};

static void put_form(struct buffer *text, struct slice key, enum form form)
{
    if (form == FORM_PLAIN)
        buffer_append(text, key);
    else if (form == FORM_FIRST_HALF)
        buffer_append(text, slice_take(key, key.length / 2));
    else if (form == FORM_SECOND_HALF)
        buffer_append(text, slice_drop(key, key.length / 2));
    else if (form == FORM_PERCENT)
        encode_percent(text, key);
    else if (form == FORM_JSON)
        encode_json_string(text, key);
    else
        encode_base64(text, key);
}

void echo_require_absent(const struct echo *echo, struct slice text)
{
    static const enum form whole_forms[] = {FORM_PLAIN, FORM_PERCENT, FORM_JSON, FORM_BASE64};
    struct buffer scratch = {0};
    for (size_t i = 0; i < COUNT_OF(whole_forms); i++) {
        put_form(&scratch, echo->key, whole_forms[i]);
        PROPERTY(slice_search(text, buffer_slice(&scratch)) == text.length);
        buffer_clear(&scratch);
    }
    decode_percent(&scratch, text, false);
    PROPERTY(slice_search(buffer_slice(&scratch), echo->key) == buffer_length(&scratch));
    buffer_free(&scratch);
}

struct buffer echo_expand(const struct echo *echo, struct slice input)
{
    struct buffer text = {0};
    for (size_t i = 0; i < input.length; i++) {
        uint8_t byte = (uint8_t)input.data[i];
        if (byte >= FORM_PLAIN && byte < FORM_END)
            put_form(&text, echo->key, byte);
        else
            buffer_put_u8(&text, byte);
    }
    return text;
}

static struct scrubber *scrubbers[ECHO_KEY_COUNT];

/* LeakSanitizer does not follow pointers in locked memory. */
__attribute__((destructor)) static void free_scrubbers(void)
{
    for (size_t i = 0; i < ECHO_KEY_COUNT; i++)
        scrubber_free(scrubbers[i]);
}

struct echo echo_choose(size_t choice)
{
    size_t index = choice % ECHO_KEY_COUNT;
    if (!scrubbers[index]) {
        struct error error;
        REQUIRE(sodium_init() >= 0);
        if (!(scrubbers[index] = scrubber_new(&(struct scrub_value){keys[index], 0}, 1, &error)))
            fatal("%s", error.message);
    }
    return (struct echo){keys[index], scrubbers[index]};
}
