#include "filter/credential.h"

#include "lib/base/encoding.h"
#include "policy/capture.h"

enum {
    SCHEME_LIMIT = 20, /* room for any scheme in use, and too little for somebody else's key */
};

size_t placeholder_find(const struct policy *policy, struct slice text)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (slice_equal(policy->secrets[i].placeholder, text))
            return i;
    }
    return NO_SECRET;
}

/* Authorization itself, and the likes of X-Forwarded-Authorization. */
static bool takes_scheme(const struct http_field *field)
{
    struct slice suffix = SLICE("authorization");
    return field->name.length >= suffix.length &&
           slice_equal_fold(slice_drop(field->name, field->name.length - suffix.length), suffix);
}

/* RFC 9110 section 11.4, and RFC 7617 for Basic. */
static void read_scheme(struct slice value, struct credential *credential)
{
    struct slice scheme;
    struct slice token;
    if (!slice_cut(value, ' ', &scheme, &token) || scheme.length > SCHEME_LIMIT ||
        !slice_is_http_token(scheme))
        return;
    token = slice_trim(token);
    credential->prefix = slice_take(value, value.length - token.length);
    credential->parts[0] = token;

    struct slice name;
    struct slice password;
    if (slice_equal_fold(scheme, SLICE("Basic")) && decode_base64(&credential->decoded, token) &&
        slice_cut(buffer_slice(&credential->decoded), ':', &name, &password)) {
        credential->is_basic = true;
        credential->part_count = 2;
        credential->parts[0] = name;
        credential->parts[1] = password;
    }
}

size_t credential_find_signer(const struct policy *policy, const struct http_field *field)
{
    if (field->kind != FIELD_AUTHORIZATION || !slice_starts_with(field->value, SLICE("AWS4-")))
        return NO_SECRET;
    struct slice label = SLICE("Credential=");
    struct slice rest = slice_trim(slice_drop(field->value, slice_find(field->value, ' ')));
    if (!slice_starts_with(rest, label))
        return NO_SECRET;
    rest = slice_drop(rest, label.length);
    size_t secret = placeholder_find(policy, slice_take(rest, slice_find(rest, '/')));
    /* Only signing replaces the rest of the field, where somebody else's key could follow. */
    return secret != NO_SECRET && policy->secrets[secret].aws ? secret : NO_SECRET;
}

void credential_read(const struct policy *policy, const struct http_field *field,
                     struct credential *credential)
{
    *credential = (struct credential){.part_count = 1, .parts = {field->value}};
    size_t signer = credential_find_signer(policy, field);
    if (signer != NO_SECRET)
        credential->parts[0] = policy->secrets[signer].placeholder;
    else if (takes_scheme(field))
        read_scheme(field->value, credential);
    for (size_t i = 0; i < COUNT_OF(credential->parts); i++)
        credential->secrets[i] = placeholder_find(policy, credential->parts[i]);
}

void credential_free(struct credential *credential)
{
    buffer_free(&credential->decoded);
}

static bool equal_as_cgi(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        bool both_dashes =
            (a.data[i] == '-' || a.data[i] == '_') && (b.data[i] == '-' || b.data[i] == '_');
        if (!both_dashes && ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}

static bool names_header(const struct place *places, size_t count, struct slice name,
                         bool (*equal)(struct slice, struct slice))
{
    for (size_t i = 0; i < count; i++) {
        if (places[i].name.length == name.length && places[i].kind == PLACE_HEADER &&
            equal(places[i].name, name))
            return true;
    }
    return false;
}

bool secret_goes_in_header(const struct secret *secret, struct slice name)
{
    return !secret->aws &&
           names_header(secret->places, secret->place_count, name, slice_equal_fold);
}

bool header_holds_credentials(const struct policy *policy, secret_set secrets, struct slice name)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        if (secret_set_has(secrets, i) &&
            names_header(secret->places, secret->place_count, name, equal_as_cgi))
            return true;
    }
    return names_header(credential_headers, credential_header_count, name, equal_as_cgi);
}

size_t credential_find_unbound(const struct policy *policy, secret_set usable,
                               const struct http_fields *fields)
{
    size_t unbound = NO_SECRET;
    for (size_t i = 0; policy->secret_count && unbound == NO_SECRET && i < fields->count; i++) {
        if (!header_holds_credentials(policy, ~usable, fields->items[i].name))
            continue;
        struct credential credential;
        credential_read(policy, &fields->items[i], &credential);
        for (size_t part = 0; part < credential.part_count; part++) {
            size_t secret = credential.secrets[part];
            if (secret != NO_SECRET && !secret_set_has(usable, secret))
                unbound = secret;
        }
        credential_free(&credential);
    }
    return unbound;
}

bool credential_is_captured(const struct policy *policy, const struct http_fields *fields)
{
    bool found = false;
    for (size_t i = 0; policy->capture_count && !found && i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->value.length < CAPTURED_ID_LENGTH ||
            !header_holds_credentials(policy, ~(secret_set)0, field->name))
            continue;
        SCOPED(credential_free) struct credential credential = {0};
        credential_read(policy, field, &credential);
        struct slice text = credential.is_basic ? buffer_slice(&credential.decoded) : field->value;
        struct slice id;
        found = captured_id_next(&text, &id);
    }
    return found;
}

static bool may_be_outside_headers(const struct secret *secret, const struct http_head *head)
{
    for (size_t i = 0; i < secret->place_count; i++) {
        enum place_kind kind = secret->places[i].kind;
        if ((kind == PLACE_FORM || kind == PLACE_JSON) && head->has_body)
            return true;
        if ((kind == PLACE_QUERY || kind == PLACE_PATH) &&
            slice_search(head->target, secret->placeholder) < head->target.length)
            return true;
    }
    return false;
}

secret_set credential_find_carried(const struct policy *policy, secret_set bound,
                                   const struct http_head *head)
{
    secret_set carried = 0;
    for (size_t i; (i = credential_find_unbound(policy, carried, &head->fields)) != NO_SECRET;)
        carried |= (secret_set)1 << i;
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (secret_set_has(bound, i) && may_be_outside_headers(&policy->secrets[i], head))
            carried |= (secret_set)1 << i;
    }
    return carried;
}

static bool lists_trace(struct slice methods)
{
    for (struct slice method; slice_next(&methods, ',', &method);) {
        if (method_is_echoed(slice_trim(method)))
            return true;
    }
    return false;
}

bool request_overrides_to_trace(const struct http_head *head)
{
    bool found = false;
    for (size_t i = 0; i < head->fields.count; i++)
        found |= head->fields.items[i].kind == FIELD_OVERRIDE &&
                 lists_trace(head->fields.items[i].value);

    struct buffer decoded = {0};
    decode_percent(&decoded, slice_drop(head->target, slice_find(head->target, '?') + 1), true);
    struct slice rest = buffer_slice(&decoded);
    for (struct slice name, value; slice_cut(rest, '=', &name, &rest);) {
        value = slice_take(rest, 16);
        value = slice_take(value, size_min(slice_find(value, '&'), slice_find(value, ';')));
        found |= slice_ends_with(name, SLICE("method")) && method_is_echoed(slice_trim(value));
    }
    buffer_free(&decoded);
    return found;
}
