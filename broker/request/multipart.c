/*
 * Finds foreign keys in a multipart body (RFC 7578, RFC 2046) as it streams. It changes nothing,
 * and keeps at most a line. What servers could read in different ways is refused. No I/O.
 */
#include "broker/request/foreign.h"
#include "broker/request/place.h"

enum {
    BOUNDARY_LIMIT = 200, /* RFC 2046 says 70, which some clients pass */
    LINE_LIMIT = 4096,
};

enum state {
    STATE_CONTENT,   /* anything, up to a delimiter */
    STATE_DELIMITER, /* the two bytes after one */
    STATE_FIELDS,    /* a part's header */
    STATE_KEY,       /* the content of a part whose name is a credential's */
};

struct multipart {
    const struct policy *policy;
    secret_set bound;
    struct arena *arena;
    struct slice delimiter; /* two hyphens and the boundary */
    enum state state;
    bool is_form_data;        /* the other types may have parts with no name, and bare line feeds */
    struct slice line_end;    /* that of the first delimiter; empty until then */
    size_t blank_line_length; /* how much of CRLF CRLF the content ends with */
    bool is_named; /* the part has had its Content-Disposition, or any field if it needs no name */
    struct slice credential; /* the name that the part may be read as, or empty */
    size_t length;
    char kept[LINE_LIMIT]; /* the line so far, or content that may begin a delimiter */
};

static struct slice kept(const struct multipart *form)
{
    return slice_bytes(form->kept, form->length);
}

static void keep(struct multipart *form, struct slice bytes)
{
    REQUIRE(bytes.length <= sizeof form->kept - form->length);
    memmove(form->kept + form->length, bytes.data, bytes.length);
    form->length += bytes.length;
}

static void enter(struct multipart *form, enum state state)
{
    form->state = state;
    form->length = 0;
}

static bool starts_with_fold(struct slice text, struct slice prefix)
{
    return slice_equal_fold(slice_take(text, prefix.length), prefix);
}

/* RFC 2046 section 5.1.1, less the comma and the space, at which some servers end it. */
static bool is_boundary(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if ((!ascii_is_letter(c) && !ascii_is_digit(c) && !slice_has(SLICE("'()+_-./:=?*"), c)) ||
            starts_with_fold(slice_drop(text, i), SLICE("boundary=")))
            return false;
    }
    return text.length > 0 && text.length <= BOUNDARY_LIMIT;
}

/* RFC 2387 section 3 has all but the first. */
static bool is_harmless_parameter(struct slice name, struct slice value)
{
    static const char *const names[] = {"charset", "type", "start", "start-info"};
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        is_known |= slice_equal_fold(name, slice_of(names[i]));
    return is_known && !slice_has(value, '=');
}

static struct slice find_boundary(struct slice type)
{
    struct slice boundary = {0};
    size_t count = 0;
    type = slice_drop(type, slice_find(type, ';') + 1);
    for (struct slice parameter, name, value; slice_next(&type, ';', &parameter);) {
        slice_cut(slice_trim(parameter), '=', &name, &value);
        if (parameter.length == 0 || is_harmless_parameter(name, value))
            continue;
        if (!slice_equal_fold(name, SLICE("boundary")) || ++count > 1)
            return (struct slice){0};
        boundary = value;
    }
    if (slice_starts_with(boundary, SLICE("\"")) && slice_ends_with(boundary, SLICE("\"")))
        return slice_drop(slice_take(boundary, boundary.length - 1), 1);
    /* Some servers end a bare value at the first byte that no token has, and others read on. */
    return slice_is_http_token(boundary) ? boundary : (struct slice){0};
}

struct multipart *multipart_new(const struct rewrite *rewrite, struct slice content_type)
{
    struct slice boundary = find_boundary(content_type);
    if (!is_boundary(boundary))
        return NULL;
    struct multipart *form = arena_array(rewrite->arena, 1, sizeof *form);
    form->policy = rewrite->policy;
    form->bound = rewrite->decision->bound;
    form->arena = rewrite->arena;
    form->is_form_data = starts_with_fold(content_type, SLICE("multipart/form-data"));
    form->delimiter = slice_of(arena_format(rewrite->arena, "--%.*s", SLICE_PRINT(boundary)));
    return form;
}

/* A delimiter counts wherever it stands, since not every server wants it to begin a line. */
static void read_content(struct multipart *form, struct slice *data)
{
    size_t overlap = form->delimiter.length - 1;
    size_t before = form->length;
    keep(form, slice_take(*data, overlap));
    struct slice searched = kept(form);
    size_t found = slice_search(searched, form->delimiter);
    if (found == searched.length && data->length > overlap) {
        before = 0;
        searched = *data;
        found = slice_search(searched, form->delimiter);
    }
    if (found < searched.length) {
        *data = slice_drop(*data, found + form->delimiter.length - before);
        enter(form, STATE_DELIMITER);
        return;
    }
    form->length = 0;
    keep(form, slice_drop(searched, searched.length - size_min(searched.length, overlap)));
    *data = (struct slice){0};
}

static bool has_bare_line_feeds(const struct multipart *form)
{
    return slice_is(form->line_end, "\n");
}

/* Rack ends a header only at CRLF CRLF. After bare line feeds, it takes content for a header. */
static bool may_end_header(struct multipart *form, struct slice content)
{
    struct slice blank_line = SLICE("\r\n\r\n");
    size_t *matched = &form->blank_line_length;
    for (size_t i = 0; i < content.length && *matched < blank_line.length; i++) {
        char c = content.data[i];
        *matched = c == blank_line.data[*matched] ? *matched + 1 : c == '\r';
    }
    return *matched == blank_line.length;
}

/* Some servers read on after the last delimiter, so only a line's end may follow it. */
static bool read_delimiter(struct multipart *form)
{
    if (form->line_end.length == 0)
        form->line_end =
            slice_of(!form->is_form_data && slice_is(kept(form), "\n") ? "\n" : "\r\n");
    if (slice_equal(kept(form), form->line_end)) {
        form->is_named = false;
        form->credential = (struct slice){0};
        enter(form, STATE_FIELDS);
        return true;
    }
    return slice_starts_with(form->line_end, kept(form)) ||
           slice_starts_with(SLICE("--\r\n\r\n"), kept(form)) || slice_is(kept(form), "--\n");
}

/* `text` follows "name=". Servers differ on backslashes and on the encoded words of RFC 2047. */
static bool read_name(struct multipart *form, struct slice text)
{
    text = slice_trim(text);
    bool is_quoted = slice_starts_with(text, SLICE("\""));
    struct slice name = slice_drop(text, is_quoted);
    name = slice_take(name, slice_find(name, is_quoted ? '"' : ';'));
    struct slice after = slice_trim(slice_drop(text, name.length + (is_quoted ? 2 : 0)));
    if (slice_has(name, '\\') || slice_search(name, SLICE("=?")) < name.length ||
        (after.length && after.data[0] != ';'))
        return false;
    /* PHP also takes single quotes. */
    if (!is_quoted && (!slice_is_http_token(slice_trim(name)) || slice_has(name, '\'')))
        return false;
    if (form->credential.length == 0)
        form->credential = foreign_find_part(form->policy, form->bound, name);
    return name.length > 0;
}

/* Rack names a part after this field if it finds no name, and looks for it anywhere in a line.
 * False if the field is there but empty. */
static bool read_fallback_name(struct multipart *form, struct slice line, struct slice label)
{
    while (line.length && !starts_with_fold(line, label))
        line = slice_drop(line, 1);
    if (line.length == 0)
        return true;
    struct slice name = slice_trim(slice_drop(line, label.length));
    if (form->credential.length == 0)
        form->credential = foreign_find_part(form->policy, form->bound, name);
    return name.length > 0;
}

/* Each name= counts, even inside quotes or in another field: some servers only search for it. */
static bool read_field(struct multipart *form, struct slice line)
{
    if (!slice_has(line, ':') || !slice_is_http_token(slice_take(line, slice_find(line, ':'))))
        return false;
    /* After an empty Content-ID, Rack takes the next line for its value. */
    if (!read_fallback_name(form, line, SLICE("Content-ID:")))
        return false;
    read_fallback_name(form, line, SLICE("Content-Type:"));
    size_t count = 0;
    for (size_t i = 1; i < line.length; i++) {
        struct slice rest = slice_drop(line, i);
        if (ascii_is_letter(line.data[i - 1]) || !starts_with_fold(rest, SLICE("name")))
            continue;
        rest = slice_trim(slice_drop(rest, SLICE("name").length));
        /* RFC 7578 section 4.2 forbids name*, but servers decode it. */
        if (slice_starts_with(rest, SLICE("*")))
            return false;
        if (slice_starts_with(rest, SLICE("=")) &&
            (++count > 2 || !read_name(form, slice_drop(rest, 1))))
            return false;
    }
    form->is_named |= !form->is_form_data;
    if (!starts_with_fold(line, SLICE("Content-Disposition:")))
        return true;
    form->is_named = true;
    return count > 0;
}

static bool read_fields(struct multipart *form)
{
    struct slice line = kept(form);
    char last = line.data[line.length - 1];
    bool follows_return = line.length > 1 && line.data[line.length - 2] == '\r';
    bool is_stray = has_bare_line_feeds(form) ? last == '\r' : follows_return != (last == '\n');
    if (is_stray || last == '\0' || last == '\v' || last == '\f')
        return false;
    if (last != '\n')
        return true;
    line.length -= form->line_end.length;
    form->length = 0;
    if (line.length)
        return read_field(form, line);
    enter(form, form->credential.length ? STATE_KEY : STATE_CONTENT);
    return form->is_named;
}

/* Whether `text` is a beginning of `value` and a line's end. */
static bool begins_line(struct slice text, struct slice value)
{
    return slice_starts_with(value, slice_take(text, value.length)) &&
           slice_starts_with(SLICE("\r\n"), slice_drop(text, value.length));
}

/* Judged at each byte, since a server may act on a form that never ends. */
static bool read_key(struct multipart *form)
{
    struct slice text = kept(form);
    size_t line_length = size_min(slice_find(text, '\n') + 1, text.length);
    struct slice line = slice_take(text, line_length);
    struct slice rest = slice_drop(text, line_length);
    bool is_ours = begins_line(line, SLICE(""));
    for (size_t i = 0; i < form->policy->secret_count; i++)
        is_ours = is_ours || begins_line(line, form->policy->secrets[i].placeholder);
    if (slice_equal(rest, form->delimiter))
        enter(form, STATE_DELIMITER);
    return is_ours && slice_starts_with(form->delimiter, rest);
}

static bool read_byte(struct multipart *form, struct slice *data)
{
    if (form->length == sizeof form->kept)
        return false;
    keep(form, slice_take(*data, 1));
    *data = slice_drop(*data, 1);
    if (form->state == STATE_DELIMITER)
        return read_delimiter(form);
    return form->state == STATE_FIELDS ? read_fields(form) : read_key(form);
}

struct failure multipart_check(struct multipart *form, struct slice data)
{
    while (data.length) {
        enum state state = form->state;
        struct slice before = data;
        bool ok = true;
        if (state == STATE_CONTENT)
            read_content(form, &data);
        else
            ok = read_byte(form, &data);
        if (!ok && state == STATE_KEY)
            return place_refuse_foreign(&(struct rewrite){.arena = form->arena},
                                        "form:", form->credential);
        if (!ok || (has_bare_line_feeds(form) &&
                    may_end_header(form, slice_take(before, before.length - data.length))))
            return failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                              "its form cannot be checked for other keys; give each part one "
                              "plain name, and end its header's lines with CRLF");
    }
    return (struct failure){0};
}
