/* Decides from a request's head whether its body can hold a secret's place, and how. No I/O. */
#include "broker/request/place.h"

enum format {
    FORMAT_NONE, /* none that a secret has a place in */
    FORMAT_FORM,
    FORMAT_JSON,
    FORMAT_MULTIPART,  /* on an exclusive host; it is checked, and nothing is swapped in it */
    FORMAT_UNREADABLE, /* one of those, but compressed, in a strange charset or of two types */
};

/* Of the secrets that may go in, and of those whose places are checked for foreign keys. */
static bool has_place(const struct rewrite *rewrite, enum place_kind kind)
{
    secret_set secrets =
        rewrite_is_exclusive(rewrite) ? rewrite->decision->bound : rewrite->decision->usable;
    struct place_walk walk = place_walk_begin(rewrite->policy, secrets, kind);
    return place_walk_next(&walk) != NULL;
}

/* RFC 6839 section 3.1 for the suffix. */
static bool is_json_type(struct slice type)
{
    struct slice suffix = SLICE("+json");
    return slice_equal_fold(type, SLICE("application/json")) ||
           (type.length > suffix.length &&
            slice_equal_fold(slice_drop(type, type.length - suffix.length), suffix));
}

/* RFC 9110 section 8.3.1. PHP ends the type at a space too. */
static enum format read_type(const struct rewrite *rewrite, struct slice value)
{
    struct slice type = slice_trim(slice_take(value, slice_find(value, ';')));
    type = slice_take(type, slice_find(type, ' '));
    if (slice_equal_fold(type, SLICE("application/x-www-form-urlencoded")))
        return has_place(rewrite, PLACE_FORM) ? FORMAT_FORM : FORMAT_NONE;
    if (slice_equal_fold(type, SLICE("multipart/form-data")))
        return rewrite_is_exclusive(rewrite) ? FORMAT_MULTIPART : FORMAT_NONE;
    /* Rack reads these as forms too. Elsewhere they are uploads and batches. */
    if (slice_equal_fold(type, SLICE("multipart/mixed")) ||
        slice_equal_fold(type, SLICE("multipart/related"))) {
        bool takes_parameter = has_place(rewrite, PLACE_FORM) || has_place(rewrite, PLACE_QUERY);
        return rewrite_is_exclusive(rewrite) && takes_parameter ? FORMAT_MULTIPART : FORMAT_NONE;
    }
    return is_json_type(type) && has_place(rewrite, PLACE_JSON) ? FORMAT_JSON : FORMAT_NONE;
}

static bool compresses(const struct http_field *field)
{
    return slice_equal_fold(field->name, SLICE("Content-Encoding")) && field->value.length &&
           !slice_equal_fold(field->value, SLICE("identity"));
}

static enum format find_format(const struct rewrite *rewrite, const struct http_head *head)
{
    enum format format = FORMAT_NONE;
    size_t type_count = 0;
    bool encoded = false;
    for (size_t i = 0; head->has_body && i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        encoded |= compresses(field);
        if (!slice_equal_fold(field->name, SLICE("Content-Type")))
            continue;
        encoded |= http_names_strange_charset(field->value);
        /* Given several types, some servers take the first and some the last. */
        for (struct slice type, rest = field->value; slice_next(&rest, ',', &type); type_count++)
            format = format == FORMAT_NONE ? read_type(rewrite, type) : format;
    }
    return format != FORMAT_NONE && (encoded || type_count > 1) ? FORMAT_UNREADABLE : format;
}

bool body_is_needed(const struct rewrite *rewrite, const struct http_head *head)
{
    enum format format = find_format(rewrite, head);
    /* A short form is held, so that the origin hears nothing of one that is refused. */
    if (format == FORMAT_MULTIPART)
        return head->length != HTTP_LENGTH_UNKNOWN && head->length <= REWRITE_BODY_LIMIT;
    return format == FORMAT_FORM || format == FORMAT_JSON;
}

static struct failure check_multipart(struct rewrite *rewrite, const struct http_head *head,
                                      const struct slice *body)
{
    struct multipart *form = NULL;
    for (size_t i = 0; !form && i < head->fields.count; i++) {
        if (slice_equal_fold(head->fields.items[i].name, SLICE("Content-Type")))
            form = multipart_new(rewrite, head->fields.items[i].value);
    }
    if (!form)
        return failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                          "its form cannot be checked for other keys; name one plain boundary in "
                          "its Content-Type, in quotes if it has any of ()/:=?");
    if (body)
        return multipart_check(form, *body);
    rewrite->stream.form = form;
    return (struct failure){0};
}

struct failure body_rewrite(struct rewrite *rewrite, const struct http_head *head,
                            struct slice *body)
{
    enum format format = find_format(rewrite, head);
    if (format == FORMAT_UNREADABLE && rewrite_is_exclusive(rewrite))
        return failure_of(
            REFUSAL_FOREIGN_CREDENTIAL,
            "its body cannot be checked for other keys; send it uncompressed, in UTF-8, with "
            "one Content-Type");
    if (format == FORMAT_NONE || format == FORMAT_UNREADABLE)
        return (struct failure){0};
    if (format == FORMAT_MULTIPART)
        return check_multipart(rewrite, head, body);
    REQUIRE(body);
    if (body->length == 0)
        return (struct failure){0};
    return format == FORMAT_FORM ? parameters_rewrite(rewrite, PLACE_FORM, body)
                                 : json_rewrite(rewrite, body);
}
