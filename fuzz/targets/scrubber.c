/*
 * A reply that echoes a key. At any split no form of the key is left, and the scrubber changes
 * nothing but to overwrite with *. A fuzzer cannot guess its way past a keyed hash, so the lowest
 * byte values stand for the key's forms.
 */
#include <sodium.h>

#include "broker/scrub/scanner.h"
#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"
#include "lib/base/encoding.h"

/* One for each alphabet. */
static const struct slice keys[] = {
    SLICE_INIT("sk-0123/4567+89ab_cdef="),
    SLICE_INIT("pw:\"01\\23\"&4567!89ab"),
    SLICE_INIT("correct horse battery"),
};

enum form {
    FORM_PLAIN,
    FORM_FIRST_HALF,
    FORM_SECOND_HALF,
    FORM_PERCENT,
    FORM_JSON,
    FORM_BASE64,
    FORM_COUNT,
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

static void require_absent(struct slice text, struct slice key)
{
    static const enum form whole_forms[] = {FORM_PLAIN, FORM_JSON, FORM_BASE64};
    struct buffer scratch = {0};
    for (size_t i = 0; i < COUNT_OF(whole_forms); i++) {
        put_form(&scratch, key, whole_forms[i]);
        PROPERTY(slice_search(text, buffer_slice(&scratch)) == text.length);
        buffer_clear(&scratch);
    }
    decode_percent(&scratch, text, false);
    PROPERTY(slice_search(buffer_slice(&scratch), key) == buffer_length(&scratch));
    buffer_free(&scratch);
}

static void collect(void *output, struct slice text)
{
    buffer_append(output, text);
}

static void check(const struct scrubber *scrubber, struct slice key, struct slice text,
                  enum cutting cutting)
{
    struct buffer output = {0};
    struct scrub_hits hits = {0};
    struct scanner scanner = {
        .scrubber = scrubber, .hits = &hits, .emit = collect, .context = &output};
    struct pieces pieces = pieces_of(text, cutting);
    for (struct slice piece; pieces_next(&pieces, &piece);) {
        scanner_write(&scanner, piece);
        if (slice_ends_with(piece, SLICE("\n")))
            PROPERTY(buffer_length(&output) == text.length - pieces.rest.length);
    }
    scanner_flush(&scanner, SLICE(""));
    scanner_free(&scanner);

    struct slice scrubbed = buffer_slice(&output);
    PROPERTY(scrubbed.length == text.length);
    for (size_t i = 0; i < text.length; i++)
        PROPERTY(scrubbed.data[i] == text.data[i] || (scrubbed.data[i] == '*' && hits.count > 0));
    require_absent(scrubbed, key);
    buffer_free(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct scrubber *scrubbers[COUNT_OF(keys)];
    if (size == 0)
        return 0;
    size_t index = data[0] % COUNT_OF(keys);
    struct error error;
    REQUIRE(sodium_init() >= 0);
    if (!scrubbers[index])
        scrubbers[index] = scrubber_new(&(struct scrub_value){keys[index], 0}, 1, &error);
    if (!scrubbers[index])
        fatal("%s", error.message);

    struct buffer text = {0};
    for (size_t i = 1; i < size; i++) {
        if (data[i] < FORM_COUNT)
            put_form(&text, keys[index], data[i]);
        else
            buffer_put_u8(&text, data[i]);
    }
    for (enum cutting cutting = CUT_NOWHERE; cutting < CUTTING_COUNT; cutting++)
        check(scrubbers[index], keys[index], buffer_slice(&text), cutting);
    buffer_free(&text);
    return 0;
}
