/*
 * jansson does not say where in the text a value was. So it parses an outline of the document, in
 * which every string value is replaced by its own offset. As none is spared, none can be forged.
 */
#include "broker/request/json.h"

#include <jansson.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "broker/request/place.h"
#include "lib/base/encoding.h"

struct document {
    const struct policy *policy;
    struct slice text;
    json_t *outline;
};

struct edit {
    struct slice literal;
    size_t secret;
};

/* Left to itself jansson opens /dev/urandom, which the broker may not. */
static void seed_jansson(void)
{
    json_object_seed(randombytes_random() | 1);
}

/* The string at the start of `text`, with its quotes (RFC 8259 section 7); empty if it is open. */
static struct slice take_literal(struct slice text)
{
    for (size_t i = 1; i < text.length; i += text.data[i] == '\\' ? 2 : 1) {
        if (text.data[i] == '"')
            return slice_take(text, i + 1);
    }
    return (struct slice){0};
}

static bool starts_with_colon(struct slice text)
{
    while (text.length && slice_has(SLICE(" \t\r\n"), text.data[0]))
        text = slice_drop(text, 1);
    return slice_starts_with(text, SLICE(":"));
}

static bool write_outline(struct slice text, struct buffer *outline)
{
    for (struct slice rest = text;;) {
        size_t quote = slice_find(rest, '"');
        buffer_append(outline, slice_take(rest, quote));
        rest = slice_drop(rest, quote);
        struct slice literal = take_literal(rest);
        if (literal.length == 0)
            return rest.length == 0;
        size_t offset = text.length - rest.length;
        rest = slice_drop(rest, literal.length);
        if (starts_with_colon(rest))
            buffer_append(outline, literal);
        else
            buffer_printf(outline, "\"%zu\"", offset);
    }
}

/* Parsers differ on which of two members with one name counts (RFC 8259 section 4). */
static json_t *parse_outline(struct slice text)
{
    static pthread_once_t seeded = PTHREAD_ONCE_INIT;
    pthread_once(&seeded, seed_jansson);
    struct buffer outline = {0};
    json_t *root = NULL;
    if (!slice_has(text, '\0') && write_outline(text, &outline))
        root = json_loadb(buffer_slice(&outline).data, buffer_length(&outline),
                          JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    buffer_free(&outline);
    return root;
}

/* The original text of a string in the outline; empty for any other value. */
static struct slice find_literal(const struct document *document, const json_t *value)
{
    uint64_t offset = 0;
    if (!slice_to_number(slice_of(json_string_value(value)), document->text.length, &offset))
        return (struct slice){0};
    return take_literal(slice_drop(document->text, offset));
}

static size_t find_placeholder(const struct document *document, struct slice literal)
{
    json_t *string = json_loadb(literal.data, literal.length, JSON_DECODE_ANY, NULL);
    size_t index = placeholder_find(document->policy, slice_of(json_string_value(string)));
    json_decref(string);
    return index;
}

/* Moves the first reference token out of a pointer, and unescapes it (RFC 6901 section 4). */
static void take_token(struct slice *pointer, struct buffer *token)
{
    struct slice rest = slice_drop(*pointer, 1);
    struct slice escaped = slice_take(rest, slice_find(rest, '/'));
    *pointer = slice_drop(rest, escaped.length);
    for (struct slice plain; slice_cut(escaped, '~', &plain, &rest);) {
        buffer_append(token, plain);
        buffer_put_u8(token, slice_starts_with(rest, SLICE("1")) ? '/' : '~');
        escaped = slice_drop(rest, 1);
    }
    buffer_append(token, escaped);
}

static bool read_index(struct slice token, uint64_t *index)
{
    return slice_to_number(token, UINT32_MAX, index) &&
           (token.length == 1 || !slice_starts_with(token, SLICE("0")));
}

/* Null if nothing is there. */
static json_t *resolve(json_t *value, struct slice pointer)
{
    while (value && pointer.length) {
        struct buffer token = {0};
        take_token(&pointer, &token);
        uint64_t index = 0;
        if (json_is_array(value) && read_index(buffer_slice(&token), &index))
            value = json_array_get(value, index);
        else
            value = json_object_get(value, buffer_string(&token));
        buffer_free(&token);
    }
    return value;
}

/* Go matches names in any case, and so reads the Kelvin sign as k and the long s as s. */
static char take_folded(struct slice *name)
{
    char folded = ascii_lower(name->data[0]);
    size_t length = 1;
    if (slice_starts_with(*name, SLICE("\xe2\x84\xaa"))) {
        folded = 'k';
        length = 3;
    } else if (slice_starts_with(*name, SLICE("\xc5\xbf"))) {
        folded = 's';
        length = 2;
    }
    *name = slice_drop(*name, length);
    return folded;
}

static bool may_be_read_as(struct slice name, struct slice known)
{
    while (name.length && known.length) {
        if (take_folded(&name) != take_folded(&known))
            return false;
    }
    return name.length == known.length;
}

static bool is_foreign(const struct document *document, const json_t *value)
{
    if (!json_is_string(value))
        return !json_is_null(value);
    struct slice literal = find_literal(document, value);
    return !slice_is(literal, "\"\"") && find_placeholder(document, literal) == NO_SECRET;
}

/* NOLINTNEXTLINE(misc-no-recursion): each call takes a token from the policy's pointer. */
static bool leads_to_foreign(const struct document *document, json_t *value, struct slice pointer)
{
    if (!value || pointer.length == 0)
        return value && is_foreign(document, value);

    struct buffer token = {0};
    take_token(&pointer, &token);
    uint64_t index = 0;
    bool found = json_is_array(value) && read_index(buffer_slice(&token), &index) &&
                 leads_to_foreign(document, json_array_get(value, index), pointer);
    for (void *member = json_object_iter(value); member && !found;
         member = json_object_iter_next(value, member)) {
        found = may_be_read_as(slice_of(json_object_iter_key(member)), buffer_slice(&token)) &&
                leads_to_foreign(document, json_object_iter_value(member), pointer);
    }
    buffer_free(&token);
    return found;
}

static struct failure check_foreign(struct rewrite *rewrite, const struct document *document)
{
    struct place_walk walk =
        place_walk_begin(rewrite->policy, rewrite->decision->bound, PLACE_JSON);
    for (const struct place *place; (place = place_walk_next(&walk));) {
        bool found = leads_to_foreign(document, document->outline, place->name);
        /* An array of requests is a batch to JSON-RPC and GraphQL servers. */
        for (size_t i = 0; !found && i < json_array_size(document->outline); i++)
            found = leads_to_foreign(document, json_array_get(document->outline, i), place->name);
        if (found)
            return place_refuse_foreign(rewrite, "json:", place->name);
    }
    return (struct failure){0};
}

static int compare_edits(const void *first, const void *second)
{
    const char *a = ((const struct edit *)first)->literal.data;
    const char *b = ((const struct edit *)second)->literal.data;
    return (a > b) - (a < b);
}

/* A value that is not UTF-8 would go out altered, in a form that scrubbing does not know. */
static bool put_secret(struct buffer *result, struct slice value)
{
    size_t start = buffer_length(result);
    encode_json_string(result, value);
    struct slice written = slice_drop(buffer_slice(result), start);
    return slice_search(written, SLICE("\\ufffd")) == written.length;
}

static struct failure apply_edits(struct rewrite *rewrite, struct slice *text, struct edit *edits,
                                  size_t count)
{
    qsort(edits, count, sizeof *edits, compare_edits);
    struct buffer result = {0};
    struct slice uncopied = *text;
    for (size_t i = 0; i < count; i++) {
        if (edits[i].literal.data < uncopied.data)
            continue; /* the policy names this place twice */
        size_t before = (size_t)(edits[i].literal.data - uncopied.data);
        buffer_append(&result, slice_take(uncopied, before));
        if (!put_secret(&result, place_use_secret(rewrite, edits[i].secret))) {
            buffer_free(&result);
            return failure_of(REFUSAL_SECRET_UNAVAILABLE,
                              "its value is not UTF-8, as JSON must be");
        }
        uncopied = slice_drop(uncopied, before + edits[i].literal.length);
    }
    buffer_append(&result, uncopied);
    *text = place_keep(rewrite, &result);
    return (struct failure){0};
}

static struct failure swap(struct rewrite *rewrite, const struct document *document,
                           struct slice *text)
{
    struct edit *edits = NULL;
    size_t count = 0;
    struct place_walk walk =
        place_walk_begin(rewrite->policy, rewrite->decision->usable, PLACE_JSON);
    for (const struct place *place; (place = place_walk_next(&walk));) {
        struct slice literal = find_literal(document, resolve(document->outline, place->name));
        if (literal.length && find_placeholder(document, literal) == walk.secret) {
            edits = resize_array(edits, count + 1, sizeof *edits);
            edits[count++] = (struct edit){literal, walk.secret};
        }
    }
    struct failure failure = count ? apply_edits(rewrite, text, edits, count) : (struct failure){0};
    free(edits);
    return failure;
}

struct failure json_rewrite(struct rewrite *rewrite, struct slice *text)
{
    struct document document = {rewrite->policy, *text, parse_outline(*text)};
    struct failure failure = {0};
    if (rewrite_is_exclusive(rewrite))
        failure = document.outline
                      ? check_foreign(rewrite, &document)
                      : failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                                   "its body cannot be checked for other keys; send valid JSON "
                                   "that repeats no member's name");
    if (document.outline && !failure.refusal)
        failure = swap(rewrite, &document, text);
    json_decref(document.outline);
    return failure;
}
