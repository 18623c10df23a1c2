/*
 * The place json:/POINTER. The document is read where it lies, and never written anew.
 * One walk serves all places. It enters only the values that some pointer leads into. No I/O.
 */
#include <stdlib.h>

#include "broker/request/place.h"
#include "lib/base/encoding.h"
#include "lib/http/json_text.h"

/* A place whose pointer has led to the value at hand. */
struct trail {
    const struct place *place;
    size_t secret;
    struct slice rest; /* of the pointer */
    bool is_exact;     /* and not only as some server might read the names */
    bool was_followed; /* exactly, into a member of this value */
};

struct edit {
    struct slice literal;
    size_t secret;
};

struct search {
    struct rewrite *rewrite;
    struct buffer text;    /* a decoded string */
    struct buffer escaped; /* a member's name as a pointer spells it */
    bool is_unreadable;
    const struct place *foreign;
    struct edit *edits; /* in the order of the text; at most one for each place */
    size_t edit_count;
};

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

static void reach_place(struct search *search, struct slice value, const struct trail *trail)
{
    const struct rewrite *rewrite = search->rewrite;
    size_t secret = json_text_decode(value, &search->text)
                        ? placeholder_find(rewrite->policy, buffer_slice(&search->text))
                        : NO_SECRET;
    if (secret == NO_SECRET && !slice_is(value, "null") && !slice_is(value, "\"\""))
        search->foreign = trail->place;
    if (trail->is_exact && secret == trail->secret &&
        secret_set_has(rewrite->decision->usable, secret))
        search->edits[search->edit_count++] = (struct edit){value, secret};
}

/* RFC 6901 section 3. */
static struct slice spell_name(struct search *search, struct slice literal)
{
    search->is_unreadable |= !json_text_decode(literal, &search->text);
    struct slice name = buffer_slice(&search->text);
    if (!slice_has(name, '~') && !slice_has(name, '/'))
        return name;
    buffer_clear(&search->escaped);
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] == '~' || name.data[i] == '/')
            buffer_append(&search->escaped, slice_of(name.data[i] == '~' ? "~0" : "~1"));
        else
            buffer_put_u8(&search->escaped, (uint8_t)name.data[i]);
    }
    return buffer_slice(&search->escaped);
}

static bool is_index(struct slice token, size_t index)
{
    uint64_t number = 0;
    return slice_to_number(token, UINT32_MAX, &number) && number == index &&
           (token.length == 1 || !slice_starts_with(token, SLICE("0")));
}

/* Writes the trails that lead on into this item to `next`, and returns how many there are. */
static size_t follow(struct search *search, struct trail *trails, size_t count,
                     struct slice literal, size_t index, struct trail *next)
{
    size_t next_count = 0;
    struct slice name = literal.length ? spell_name(search, literal) : literal;
    for (struct trail *trail = trails; trail < trails + count; trail++) {
        struct slice token = slice_drop(trail->rest, 1);
        token = slice_take(token, slice_find(token, '/'));
        if (trail->rest.length == 0 ||
            !(literal.length ? may_be_read_as(name, token) : is_index(token, index)))
            continue;
        bool is_exact = trail->is_exact && (!literal.length || slice_equal(name, token));
        /* Parsers differ on which of two members with one name counts (RFC 8259 section 4). */
        search->is_unreadable |= is_exact && trail->was_followed;
        trail->was_followed |= is_exact;
        next[next_count++] =
            (struct trail){trail->place, trail->secret, slice_drop(trail->rest, 1 + token.length),
                           is_exact, false};
    }
    return next_count;
}

/*
 * The room after `trails` is for those of the values inside. An array of requests is a batch to
 * JSON-RPC and GraphQL servers, so each pointer also starts anew at its elements.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each call takes a token from the policy's pointers. */
static void visit(struct search *search, struct slice value, struct trail *trails, size_t count,
                  bool is_batch)
{
    bool leads_inside = false;
    for (size_t i = 0; i < count; i++) {
        leads_inside |= trails[i].rest.length > 0;
        if (trails[i].rest.length == 0)
            reach_place(search, value, &trails[i]);
    }
    if (!leads_inside || (value.data[0] != '{' && value.data[0] != '['))
        return;

    struct trail *next = trails + count;
    struct json_item item;
    for (size_t index = 0; !search->is_unreadable && json_text_next(&value, &item); index++) {
        size_t next_count = follow(search, trails, count, item.name, index, next);
        for (size_t i = 0; is_batch && i < count; i++)
            next[next_count++] =
                (struct trail){trails[i].place, trails[i].secret, trails[i].rest, false, false};
        if (!search->is_unreadable)
            visit(search, item.value, next, next_count, false);
    }
}

static void search_document(struct search *search, struct slice root)
{
    const struct rewrite *rewrite = search->rewrite;
    struct place_walk all = place_walk_begin(rewrite->policy, rewrite->decision->bound, PLACE_JSON);
    /* A place has a trail at the root and at most one for each token; in a batch, twice that. */
    size_t room = 0;
    struct place_walk walk = all;
    for (const struct place *place; (place = place_walk_next(&walk));)
        room += 2 * (1 + place->name.length);
    REQUIRE(room);

    struct trail *trails = resize_array(NULL, room, sizeof *trails);
    size_t count = 0;
    for (const struct place *place; (place = place_walk_next(&all));)
        trails[count++] = (struct trail){place, all.secret, place->name, true, false};
    search->edits = resize_array(NULL, count, sizeof *search->edits);
    visit(search, root, trails, count, root.data[0] == '[');
    free(trails);
}

/* A value that is not UTF-8 would go out altered, in a form that scrubbing does not know. */
static bool put_secret(struct buffer *result, struct slice value)
{
    size_t start = buffer_length(result);
    encode_json_string(result, value);
    struct slice written = slice_drop(buffer_slice(result), start);
    return slice_search(written, SLICE("\\ufffd")) == written.length;
}

static struct failure apply_edits(struct rewrite *rewrite, struct slice *text,
                                  const struct edit *edits, size_t count)
{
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

struct failure json_rewrite(struct rewrite *rewrite, struct slice *text)
{
    struct slice root = json_text_check(*text, JSON_STRINGS_WELL_FORMED);
    struct search search = {.rewrite = rewrite, .is_unreadable = root.length == 0};
    if (root.length)
        search_document(&search, root);

    struct failure failure = {0};
    bool exclusive = rewrite_is_exclusive(rewrite);
    if (exclusive && search.foreign)
        failure = place_refuse_foreign(rewrite, "json:", search.foreign->name);
    else if (exclusive && search.is_unreadable)
        failure = failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                             "its body cannot be checked for other keys; send valid JSON that "
                             "repeats no member's name");
    else if (search.edit_count && !search.is_unreadable)
        failure = apply_edits(rewrite, text, search.edits, search.edit_count);
    buffer_free(&search.text);
    buffer_free(&search.escaped);
    free(search.edits);
    return failure;
}
