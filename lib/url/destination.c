#include "lib/url/destination.h"

enum {
    LABEL_LIMIT = 63
}; /* RFC 1035 section 2.3.4 */

static const struct {
    const char *name;
    uint16_t port;
} schemes[SCHEME_COUNT] = {
    [SCHEME_HTTPS] = {"https", 443},
    [SCHEME_HTTP] = {"http", 80},
    [SCHEME_TLS] = {"tls", 443},
    [SCHEME_TCP] = {"tcp", 0},
};

const char *scheme_name(enum scheme scheme)
{
    REQUIRE((unsigned)scheme < SCHEME_COUNT);
    return schemes[scheme].name;
}

uint16_t scheme_default_port(enum scheme scheme)
{
    REQUIRE((unsigned)scheme < SCHEME_COUNT);
    return schemes[scheme].port;
}

bool scheme_parse(struct slice name, enum scheme *scheme)
{
    for (enum scheme candidate = 0; candidate < SCHEME_COUNT; candidate++) {
        if (slice_equal_fold(name, slice_of(schemes[candidate].name))) {
            *scheme = candidate;
            return true;
        }
    }
    return false;
}

static void set_literal(struct destination *destination, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    struct slice literal = address_format(address, text);
    size_t length = 0;
    if (address->family == ADDRESS_IPV6)
        destination->host[length++] = '[';
    memcpy(&destination->host[length], literal.data, literal.length);
    length += literal.length;
    if (address->family == ADDRESS_IPV6)
        destination->host[length++] = ']';
    destination->host[length] = '\0';
    destination->host_length = (uint8_t)length;
    destination->address = *address;
}

static bool parse_literal(struct slice text, enum address_family family,
                          struct destination *destination)
{
    struct address address;
    if (!address_parse(text, &address) || address.family != family)
        return false;
    set_literal(destination, &address);
    return true;
}

/* Whether some resolver would read this lower-case label as a decimal, octal or hex number. */
static bool is_number(struct slice label)
{
    bool is_hex = slice_starts_with(label, SLICE("0x"));
    for (size_t i = is_hex ? 2 : 0; i < label.length; i++) {
        char c = label.data[i];
        if (!ascii_is_digit(c) && !(is_hex && c >= 'a' && c <= 'f'))
            return false;
    }
    return true;
}

static bool parse_host(struct slice text, struct destination *destination)
{
    if (slice_starts_with(text, SLICE("[")) && slice_ends_with(text, SLICE("]")))
        return parse_literal(slice_drop(slice_take(text, text.length - 1), 1), ADDRESS_IPV6,
                             destination);

    struct slice name = slice_take(text, text.length - slice_ends_with(text, SLICE(".")));
    if (name.length > HOST_LIMIT)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < name.length; i++) {
        char c = ascii_lower(name.data[i]);
        bool in_label = ascii_is_letter(c) || ascii_is_digit(c) || c == '-' || c == '_';
        if (c == '.' && i > label)
            label = i + 1;
        else if (!in_label || i - label == LABEL_LIMIT)
            return false;
        destination->host[i] = c;
    }
    if (label == name.length)
        return false;
    destination->host_length = (uint8_t)name.length;
    return !is_number(slice_drop(destination_host(destination), label)) ||
           parse_literal(text, ADDRESS_IPV4, destination);
}

bool authority_split(struct slice authority, struct slice *host, uint16_t *port)
{
    size_t start = slice_starts_with(authority, SLICE("[")) ? slice_find(authority, ']') : 0;
    size_t colon = start + slice_find(slice_drop(authority, start), ':');
    struct slice digits = slice_drop(authority, colon + 1);
    uint64_t number = 0;
    /* A leading zero is octal to some parsers. */
    if (colon < authority.length &&
        (!slice_to_number(digits, UINT16_MAX, &number) || slice_starts_with(digits, SLICE("0"))))
        return false;
    *host = slice_take(authority, colon);
    *port = (uint16_t)number;
    return true;
}

enum refusal destination_parse(enum scheme scheme, struct slice authority,
                               struct destination *destination)
{
    *destination = (struct destination){.scheme = scheme};
    if (slice_has(authority, '@'))
        return REFUSAL_USERINFO;

    struct slice host;
    uint16_t port = 0;
    if (!authority_split(authority, &host, &port) || !parse_host(host, destination)) {
        *destination = (struct destination){.scheme = scheme};
        return REFUSAL_MALFORMED;
    }
    destination->port_was_written = port != 0;
    destination->port = port ? port : scheme_default_port(scheme);
    return REFUSAL_NONE;
}

void destination_from_endpoint(enum scheme scheme, const struct endpoint *endpoint,
                               struct destination *destination)
{
    *destination = (struct destination){.scheme = scheme, .port = endpoint->port};
    set_literal(destination, &endpoint->address);
}

bool destination_equal(const struct destination *a, const struct destination *b)
{
    return a->scheme == b->scheme && a->port == b->port &&
           slice_equal(destination_host(a), destination_host(b));
}

struct slice destination_key(const struct destination *destination, uint8_t kind,
                             struct destination_key *key)
{
    key->bytes[0] = (char)kind;
    key->bytes[1] = (char)destination->scheme;
    key->bytes[2] = (char)(destination->port >> 8);
    key->bytes[3] = (char)destination->port;
    memcpy(key->bytes + 4, destination->host, destination->host_length);
    return slice_bytes(key->bytes, 4 + (size_t)destination->host_length);
}

void destination_write_authority(const struct destination *destination, struct buffer *output)
{
    buffer_append(output, destination_host(destination));
    if (destination->port_was_written ||
        destination->port != scheme_default_port(destination->scheme)) {
        buffer_put_u8(output, ':');
        buffer_put_decimal(output, destination->port);
    }
}
