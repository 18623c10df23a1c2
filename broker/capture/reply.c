#include "broker/capture/reply.h"

#include <stdio.h>
#include <stdlib.h>

#include "broker/aws/authorization.h"
#include "broker/capture/xml.h"
#include "lib/base/encoding.h"
#include "lib/http/json_text.h"
#include "lib/url/url.h"

enum {
    LEAST_UNIX_TIME = 1000000000, /* as a lifetime, this would be 31 years */
};

/* Something that lies at one of a capture's places. */
struct spot {
    const struct capture *capture;
    const struct place *place;
    enum capture_part part;
    struct slice *field;  /* its header's value; or null, and then */
    struct slice literal; /* is how the body spells it */
    struct slice scope;   /* what the pointer's last * stood for; or empty */
    struct slice text;    /* decoded */
    struct slice scheme;  /* before a value, with its space; or a login's name and colon */
    struct slice header;  /* its name in an object of header fields; or empty */
    struct minted *minted;
};

/* A `spot` here is a model: it says what is being looked for, and how far the search has come. */
static void add_spot(struct minting_reply *reply, struct spot spot, struct slice text)
{
    if (!text.length || reply->spot_count > SPOT_LIMIT)
        return;
    SCOPED(buffer_free) struct buffer login = {0};
    if (spot.capture->is_login && spot.part == CAPTURE_VALUE) {
        bool is_login = decode_base64(&login, text) && slice_has(buffer_slice(&login), ':');
        text = is_login ? buffer_slice(&login) : SLICE("\n");
    }
    spot.text = arena_copy(reply->arena, text);
    reply->spots = resize_array(reply->spots, reply->spot_count + 1, sizeof spot);
    reply->spots[reply->spot_count++] = spot;
}

static void find_in_fields(struct minting_reply *reply, struct spot spot)
{
    for (size_t i = 0; i < reply->fields->count; i++) {
        spot.field = &reply->fields->items[i].value;
        if (slice_equal_fold(reply->fields->items[i].name, spot.place->name))
            add_spot(reply, spot, *spot.field);
    }
}

static void find_in_form(struct minting_reply *reply, struct spot spot, struct slice form)
{
    SCOPED(buffer_free) struct buffer text = {0};
    for (struct slice pair, name; slice_next(&form, '&', &pair);) {
        slice_cut(pair, '=', &name, &spot.literal);
        buffer_clear(&text);
        decode_percent(&text, name, true);
        if (!slice_equal(buffer_slice(&text), spot.place->name))
            continue;
        buffer_clear(&text);
        decode_percent(&text, spot.literal, true);
        add_spot(reply, spot, buffer_slice(&text));
    }
}

/* RFC 6901 section 4. */
static bool token_names(struct slice token, struct json_item item, size_t index)
{
    uint64_t number = 0;
    if (!item.name.length)
        return slice_to_number(token, UINT32_MAX, &number) && number == index;
    SCOPED(buffer_free) struct buffer decoded = {0};
    if (!json_text_decode(item.name, &decoded))
        return false;
    struct slice name = buffer_slice(&decoded);
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.data[i];
        struct slice spelt = byte == '~'   ? SLICE("~0")
                             : byte == '/' ? SLICE("~1")
                                           : slice_bytes(&byte, 1);
        if (!slice_starts_with(token, spelt))
            return false;
        token = slice_drop(token, spelt.length);
    }
    return token.length == 0;
}

/* These describe a transfer. Hugging Face also lists the signed URLs of parts, by number. */
static bool is_harmless_header(struct slice name)
{
    static const char *const names[] = {
        "Accept",
        "Accept-Encoding",
        "Cache-Control",
        "chunk_size",
        "Content-Disposition",
        "Content-Encoding",
        "Content-Length",
        "Content-MD5",
        "Content-Type",
        "Date",
        "Host",
        "If-None-Match",
        "Transfer-Encoding",
        "User-Agent",
        "X-Amz-Acl",
        "X-Amz-Checksum-Sha256",
        "X-Amz-Content-Sha256",
        "X-Amz-Date",
        "X-Amz-Sdk-Checksum-Algorithm",
        "X-Amz-Server-Side-Encryption",
        "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id",
        "X-Amz-Storage-Class",
        "X-Goog-Content-Sha256",
        "X-Goog-Hash",
        "X-Ms-Blob-Type",
        "X-Ms-Date",
        "X-Ms-Version",
        "X-Xet-Cas-Url",
        "X-Xet-Session-Id",
        "X-Xet-Token-Expiration",
    };
    uint64_t number = 0;
    bool found = slice_to_number(name, UINT32_MAX, &number);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= slice_equal_fold(name, slice_of(names[i]));
    return found;
}

/* Beside an href, any field may be a credential, since each server picks its own. */
static bool is_credential_header(const struct capture *capture, struct slice name)
{
    bool found = capture->parts[CAPTURE_HREF].count && !is_harmless_header(name);
    for (size_t i = 0; i < capture->in.count; i++)
        found |= capture->in.items[i].kind == PLACE_HEADER &&
                 slice_equal_fold(capture->in.items[i].name, name);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): each call takes a token from the policy's pointer. */
static void find_in_json(struct minting_reply *reply, struct spot spot, struct slice value,
                         struct slice pointer)
{
    /* An object in place of a value lists header fields for the client to send. */
    if (pointer.length == 0 && spot.part == CAPTURE_VALUE && value.data[0] == '{') {
        for (struct json_item field; json_text_next(&value, &field);) {
            SCOPED(buffer_free) struct buffer name = {0};
            if (field.value.data[0] == '{' || !json_text_decode(field.name, &name))
                continue;
            spot.header = arena_copy(reply->arena, buffer_slice(&name));
            if (is_credential_header(spot.capture, spot.header))
                find_in_json(reply, spot, field.value, pointer);
        }
        return;
    }
    if (pointer.length == 0) {
        SCOPED(buffer_free) struct buffer text = {0};
        spot.literal = value;
        /* A number, or a string that cannot be decoded, gets a text that no value may have. */
        if (json_text_decode(value, &text))
            add_spot(reply, spot, buffer_slice(&text));
        else if (slice_has(SLICE("\"-0123456789"), value.data[0]))
            add_spot(reply, spot, spot.part <= CAPTURE_REFRESH ? SLICE("\n") : value);
        return;
    }
    if (value.data[0] != '{' && value.data[0] != '[')
        return;
    struct slice token = slice_before(slice_drop(pointer, 1), '/');
    struct json_item item;
    for (size_t index = 0; json_text_next(&value, &item); index++) {
        if (slice_is(token, "*"))
            spot.scope = item.value;
        else if (!token_names(token, item, index))
            continue;
        find_in_json(reply, spot, item.value, slice_drop(pointer, 1 + token.length));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each call takes a name from the policy's path. */
static void find_in_xml(struct minting_reply *reply, struct spot spot, struct slice content,
                        struct slice path)
{
    if (path.length == 0) {
        spot.literal = content;
        /* No credential needs an entity, so such text is refused as a value. */
        bool is_plain = !slice_has(content, '&') && !slice_has(content, '<');
        add_spot(reply, spot, is_plain ? content : SLICE("\n"));
        return;
    }
    struct slice name = slice_before(slice_drop(path, 1), '/');
    for (struct xml_element element; xml_next(&content, &element);) {
        if (slice_is(name, "*"))
            spot.scope = element.content;
        else if (!slice_equal(name, element.name))
            continue;
        find_in_xml(reply, spot, element.content, slice_drop(path, 1 + name.length));
    }
}

/* Some endpoints give a form the type text/plain, so the body alone says what it is. */
static struct slice as_form(struct slice body)
{
    while (body.length && slice_has(SLICE("\r\n"), body.data[body.length - 1]))
        body.length--;
    bool is_form = slice_has(body, '=') && slice_is_alphanumeric(body, "=&%+-._~*/:,@!$|");
    return is_form ? body : (struct slice){0};
}

/* False if it has values in a body, and none in one of this format. */
static bool find_spots(struct minting_reply *reply, const struct capture *capture,
                       struct slice json, struct slice form, struct slice xml)
{
    bool is_read = !reply->body.length || !capture_reads_body(capture);
    for (enum capture_part part = 0; part < CAPTURE_PART_COUNT; part++) {
        for (size_t i = 0; i < capture->parts[part].count; i++) {
            const struct place *place = &capture->parts[part].items[i];
            struct spot spot = {capture, place, .part = part};
            if (place->kind == PLACE_HEADER) {
                find_in_fields(reply, spot);
            } else if (place->kind == PLACE_JSON && json.length) {
                find_in_json(reply, spot, json, place->name);
                is_read = true;
            } else if (place->kind == PLACE_FORM && form.length) {
                find_in_form(reply, spot, form);
                is_read = true;
            } else if (place->kind == PLACE_XML && xml.length) {
                find_in_xml(reply, spot, xml, place->name);
                is_read = true;
            }
        }
    }
    return is_read;
}

static bool lies_in(struct slice part, struct slice whole)
{
    return (uintptr_t)part.data - (uintptr_t)whole.data < whole.length;
}

/* The expiry or the URL that belongs to a value: the nearest, or else one for the whole reply. */
static struct slice find_beside(const struct minting_reply *reply, const struct spot *value,
                                enum capture_part part)
{
    struct slice found = {0};
    for (const struct spot *spot = reply->spots; spot < reply->spots + reply->spot_count; spot++) {
        if (spot->capture != value->capture || spot->part != part)
            continue;
        if (lies_in(value->literal, spot->scope))
            return spot->text;
        if (!spot->scope.length && !found.length)
            found = spot->text;
    }
    return found;
}

static bool is_taken(const struct minting_reply *reply, const struct spot *value)
{
    for (const struct spot *spot = reply->spots; spot < value; spot++) {
        if (spot->minted && spot->field == value->field &&
            spot->literal.data == value->literal.data)
            return true;
    }
    return false;
}

/* It will go into header fields as it is. */
static bool is_usable(struct slice value)
{
    for (size_t i = 0; i < value.length; i++) {
        if (value.data[i] < ' ' || value.data[i] > '~')
            return false;
    }
    return value.length && value.length <= SECRET_LIMIT && slice_trim(value).length == value.length;
}

/* Git LFS, for one, gives a whole Authorization field. Any other first word may be secret. */
static struct slice scheme_of(struct slice text)
{
    static const struct slice schemes[] = {SLICE_INIT("Bearer "), SLICE_INIT("Basic "),
                                           SLICE_INIT("Token "), SLICE_INIT("RemoteAuth ")};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (slice_equal_fold(slice_take(text, schemes[i].length), schemes[i]))
            return slice_take(text, schemes[i].length);
    }
    return (struct slice){0};
}

static void add_value(struct minting_reply *reply, struct spot *spot)
{
    struct minted *last = reply->count ? &reply->minted[reply->count - 1] : NULL;
    if (spot->capture->is_aws && last && last->capture == spot->capture) {
        last->value =
            slice_of(arena_format(reply->arena, "%s:%s", last->value.data, spot->text.data));
        spot->minted = last;
        return;
    }
    bool is_refresh = spot->part == CAPTURE_REFRESH;
    spot->scheme = spot->capture->is_login ? slice_take(spot->text, slice_find(spot->text, ':') + 1)
                                           : scheme_of(spot->text);
    spot->minted = &reply->minted[reply->count++];
    *spot->minted = (struct minted){spot->capture, spot->place, is_refresh,
                                    .value = slice_drop(spot->text, spot->scheme.length),
                                    .header = spot->header};
    if (!is_refresh) {
        spot->minted->expiry = find_beside(reply, spot, CAPTURE_EXPIRY);
        spot->minted->url = find_beside(reply, spot, CAPTURE_URL);
        spot->minted->href = find_beside(reply, spot, CAPTURE_HREF);
    }
}

static const char *check_minted(const struct minted *minted)
{
    struct url url;
    if (!minted->is_refresh && minted->capture->parts[CAPTURE_HREF].count &&
        url_parse(minted->href, &url))
        return "it comes with no valid URL";
    size_t colons = 0;
    for (size_t i = 0; i < minted->value.length; i++)
        colons += minted->value.data[i] == ':';
    if (minted->capture->is_aws && colons != 1 && colons != 2)
        return "it is not one whole AWS key";
    return minted->value.length ? NULL : "it is empty";
}

const char *minting_reply_read(struct minting_reply *reply, const struct policy *policy,
                               capture_set captures)
{
    struct slice text = reply->body;
    text = slice_drop(text, slice_starts_with(text, SLICE("\xef\xbb\xbf")) ? 3 : 0);
    struct slice json = json_text_check(text, JSON_STRINGS_WELL_FORMED);
    if (json.length && json.data[0] != '{' && json.data[0] != '[')
        json = (struct slice){0};
    struct slice form = as_form(text);
    struct slice xml = xml_check(text);
    for (size_t i = policy->capture_count; i-- > 0;) {
        if ((captures >> i & 1) && !find_spots(reply, policy->captures[i], json, form, xml))
            reply->unread |= (capture_set)1 << i;
    }
    if (reply->spot_count > SPOT_LIMIT)
        return "it holds too many";

    reply->minted = arena_array(reply->arena, reply->spot_count, sizeof *reply->minted);
    for (size_t i = 0; i < reply->spot_count; i++) {
        struct spot *spot = &reply->spots[i];
        if (spot->part > CAPTURE_REFRESH || is_taken(reply, spot))
            continue;
        if (!is_usable(slice_drop(spot->text, scheme_of(spot->text).length)))
            return "it is not a string of up to 16 KiB of printable ASCII";
        add_value(reply, spot);
    }
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < reply->count; i++)
        problem = check_minted(&reply->minted[i]);
    return problem;
}

static int compare_positions(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct spot *)a)->literal.data;
    uintptr_t second = (uintptr_t)((const struct spot *)b)->literal.data;
    return (first > second) - (first < second);
}

void minting_reply_write(struct minting_reply *reply, struct buffer *body)
{
    struct slice uncopied = reply->body;
    if (reply->spot_count)
        qsort(reply->spots, reply->spot_count, sizeof *reply->spots, compare_positions);
    for (size_t i = 0; i < reply->spot_count; i++) {
        const struct spot *spot = &reply->spots[i];
        if (!spot->minted)
            continue;
        struct slice text =
            slice_of(arena_format(reply->arena, "%.*s%.*s", SLICE_PRINT(spot->scheme),
                                  SLICE_PRINT(spot->minted->placeholder)));
        SCOPED(buffer_free) struct buffer login = {0};
        if (spot->capture->is_login) {
            encode_base64(&login, text);
            text = arena_copy(reply->arena, buffer_slice(&login));
        }
        if (spot->field) {
            *spot->field = text;
            continue;
        }
        size_t before = (size_t)(spot->literal.data - uncopied.data);
        buffer_append(body, slice_take(uncopied, before));
        if (spot->place->kind == PLACE_JSON)
            encode_json_string(body, text);
        else if (spot->place->kind == PLACE_XML)
            buffer_append(body, text);
        else
            encode_percent(body, text);
        uncopied = slice_drop(uncopied, before + spot->literal.length);
    }
    buffer_append(body, uncopied);
}

void minting_reply_free(struct minting_reply *reply)
{
    free(reply->spots);
}

bool capture_reads_body(const struct capture *capture)
{
    for (enum capture_part part = 0; part < CAPTURE_PART_COUNT; part++) {
        for (size_t i = 0; i < capture->parts[part].count; i++) {
            if (capture->parts[part].items[i].kind != PLACE_HEADER)
                return true;
        }
    }
    return false;
}

bool capture_is_named_in(const struct capture *capture, struct slice body)
{
    /* UTF-16 and UTF-32 spell every name otherwise. */
    bool is_named = slice_has(slice_take(body, 4), '\0');
    for (enum capture_part part = 0; part <= CAPTURE_REFRESH; part++) {
        for (size_t i = 0; i < capture->parts[part].count; i++) {
            struct slice name = {0};
            for (struct slice rest = capture->parts[part].items[i].name; rest.length;)
                slice_next(&rest, '/', &name);
            is_named |= slice_search(body, name) < body.length;
        }
    }
    return is_named;
}

static bool parse_time(struct slice text, int64_t *time)
{
    char compact[] = "YYYYMMDDTHHMMSSZ";
    size_t length = 0;
    for (size_t i = 0; i < size_min(text.length, strlen("YYYY-MM-DDTHH:MM:SS")); i++) {
        if (text.data[i] != '-' && text.data[i] != ':' && length < sizeof compact - sizeof "Z")
            compact[length++] = text.data[i];
    }
    if (!aws_timestamp_parse(slice_of(compact), time))
        return false;
    struct slice zone = slice_drop(text, text.length - strlen("+HH:MM"));
    uint64_t hours = 0;
    uint64_t minutes = 0;
    if (slice_has(SLICE("+-"), zone.data[0]) &&
        slice_to_number(slice_take(slice_drop(zone, 1), 2), 23, &hours) &&
        slice_to_number(slice_drop(zone, 4), 59, &minutes))
        *time += (zone.data[0] == '+' ? -60 : 60) * (int64_t)(60 * hours + minutes);
    return true;
}

bool expiry_parse(struct slice text, int64_t now, uint64_t *seconds)
{
    int64_t time = 0;
    /* AWS writes a Unix time as 1.7E9. */
    char number[32];
    if ((slice_has(text, 'E') || slice_has(text, 'e')) &&
        slice_to_string(text, number, sizeof number)) {
        double value = strtod(number, NULL);
        (void)snprintf(number, sizeof number, "%.0f", value);
        text = slice_of(number);
    }
    if (slice_to_number(slice_before(text, '.'), INT64_MAX, seconds)) {
        /* Some vendors write 0 for a token that never expires. */
        if (*seconds < LEAST_UNIX_TIME)
            return *seconds > 0;
        time = (int64_t)(*seconds / 1000 < LEAST_UNIX_TIME ? *seconds : *seconds / 1000);
    } else if (!parse_time(text, &time)) {
        return false;
    }
    *seconds = time > now ? (uint64_t)(time - now) : 0;
    return true;
}
