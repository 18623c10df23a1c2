/* A secret's "in" and "users": where in a request its placeholder is swapped, and beside what. */
#include "config/secret_draft.h"

enum {
    PLACE_LIMIT = 16,
    SEGMENT_LIMIT = 255,
};

/* Fields that route or frame a message, or end at the next hop (RFC 9110 section 7.6.1). */
static bool is_structural_field(struct slice name)
{
    static const char *const fields[] = {
        "Host",
        "Content-Length",
        "Connection",
        "Keep-Alive",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
        "Proxy-Authorization",
        "Proxy-Authenticate",
        "Expect",
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (slice_equal_fold(name, slice_of(fields[i])))
            return true;
    }
    return false;
}

/* RFC 6901 section 3. */
static bool is_json_pointer(struct slice text)
{
    for (struct slice before, rest = text; slice_cut(rest, '~', &before, &rest);) {
        if (!slice_starts_with(rest, SLICE("0")) && !slice_starts_with(rest, SLICE("1")))
            return false;
    }
    return slice_starts_with(text, SLICE("/"));
}

static bool check_place(struct place *place, struct error *error)
{
    uint64_t segment = 0;
    switch (place->kind) {
    case PLACE_HEADER:
        if (is_structural_field(place->name))
            return error_set(error, "this header steers the connection and cannot carry a secret; "
                                    "name another header");
        return slice_is_http_token(place->name) ||
               error_set(error, "this is not a place; write header:NAME");
    case PLACE_PATH:
        if (!slice_to_number(place->name, SEGMENT_LIMIT, &segment) || segment == 0)
            return error_set(error, "this is not a segment's number; write path:1 for the first");
        place->segment = segment;
        return true;
    case PLACE_JSON:
        return is_json_pointer(place->name) ||
               error_set(error, "this is not a JSON pointer; write json:/auth/key");
    case PLACE_XML:
        return (slice_starts_with(place->name, SLICE("/")) &&
                slice_is_alphanumeric(place->name, "/*_-.")) ||
               error_set(error, "this is not a path of elements; write xml:/Reply/Token");
    default:
        return place->name.length ||
               error_set(error, "this place has no name; write one after the colon");
    }
}

struct place_list {
    struct arena *arena;
    struct place *next;
    bool is_in_reply;
};

static bool read_place(void *context, const struct node *node, struct error *error)
{
    static const char *const kinds[] = {
        [PLACE_HEADER] = "header", [PLACE_QUERY] = "query", [PLACE_PATH] = "path",
        [PLACE_FORM] = "form",     [PLACE_JSON] = "json",   [PLACE_XML] = "xml"};
    struct place_list *list = context;
    struct slice kind;
    struct slice name;
    slice_cut(node->text, ':', &kind, &name);
    size_t index = 0;
    while (index < COUNT_OF(kinds) && !slice_is(kind, kinds[index]))
        index++;
    if (index == COUNT_OF(kinds) || (index == PLACE_XML && !list->is_in_reply))
        return error_at(
            error, node->position,
            "this is not a place; write header:NAME, query:NAME, path:NUMBER, form:NAME "
            "or json:/POINTER");

    struct place *place = list->next++;
    place->kind = (enum place_kind)index;
    place->name = arena_copy(list->arena, slice_trim(name));
    return check_place(place, error) || error_locate(error, node->position);
}

bool places_read(struct arena *arena, const struct node *node, bool is_in_reply,
                 const struct place **places, size_t *count, struct error *error)
{
    *count = node_text_count(node);
    if (*count == 0 || *count > PLACE_LIMIT)
        return error_at(error, node->key->position, "\"%s\" takes 1 to %d places; %s",
                        node->key->text.data, PLACE_LIMIT,
                        slice_is(node->key->text, "in") ? "remove it to use the credential headers"
                                                        : "write one such as json:/token");
    struct place_list list = {arena, arena_array(arena, *count, sizeof *list.next), is_in_reply};
    *places = list.next;
    return node_read_texts(node, read_place, &list, error);
}

bool secret_read_in(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    entry->has_places = true;
    return places_read(&entry->draft->policy->arena, node, false, &entry->secret->places,
                       &entry->secret->place_count, error);
}

static bool read_user(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    if (slice_has(node->text, ':'))
        return error_at(error, node->position,
                        "a user name has no colon; write the name without a password");
    entry->users[entry->secret->user_count++] =
        arena_copy(&entry->draft->policy->arena, node->text);
    return true;
}

bool secret_read_users(void *context, const struct node *node, struct error *error)
{
    struct secret_draft *entry = context;
    size_t count = node_text_count(node);
    if (count == 0)
        return error_at(error, node->key->position,
                        "\"users\" takes a list of names; remove it to allow any ordinary name");
    entry->users = arena_array(&entry->draft->policy->arena, count, sizeof *entry->users);
    entry->secret->users = entry->users;
    return node_read_texts(node, read_user, entry, error);
}
