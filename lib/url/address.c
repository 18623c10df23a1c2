#include "lib/url/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "lib/base/memory.h"

#define IPV4(bits, ...)                                                                            \
    {                                                                                              \
        {ADDRESS_IPV4, {__VA_ARGS__}}, bits                                                        \
    }
#define IPV6(bits, ...)                                                                            \
    {                                                                                              \
        {ADDRESS_IPV6, {__VA_ARGS__}}, bits                                                        \
    }

/* From IANA's special-purpose address registries (RFC 6890). The first match decides. */
static const struct {
    struct address_range range;
    enum address_class class;
} classes[] = {
    {IPV4(16, 169, 254), ADDRESS_FORBIDDEN},           /* link-local, and most clouds' metadata */
    {IPV4(32, 100, 100, 100, 200), ADDRESS_FORBIDDEN}, /* Alibaba */
    {IPV4(32, 168, 63, 129, 16), ADDRESS_FORBIDDEN},   /* Azure */
    {IPV4(32, 192, 0, 0, 192), ADDRESS_FORBIDDEN},     /* Oracle */
    {IPV4(32, 192, 0, 0, 9), ADDRESS_PUBLIC},          /* PCP anycast */
    {IPV4(32, 192, 0, 0, 10), ADDRESS_PUBLIC},         /* TURN anycast */
    {IPV4(8, 0), ADDRESS_PRIVATE},                     /* this network */
    {IPV4(8, 10), ADDRESS_PRIVATE},                    /* RFC 1918 */
    {IPV4(10, 100, 64), ADDRESS_PRIVATE},              /* carrier NAT */
    {IPV4(8, 127), ADDRESS_PRIVATE},                   /* loopback */
    {IPV4(12, 172, 16), ADDRESS_PRIVATE},              /* RFC 1918 */
    {IPV4(24, 192, 0, 0), ADDRESS_PRIVATE},            /* protocol assignments */
    {IPV4(24, 192, 0, 2), ADDRESS_PRIVATE},            /* documentation */
    {IPV4(24, 192, 88, 99), ADDRESS_PRIVATE},          /* 6to4 relays */
    {IPV4(16, 192, 168), ADDRESS_PRIVATE},             /* RFC 1918 */
    {IPV4(15, 198, 18), ADDRESS_PRIVATE},              /* benchmarking */
    {IPV4(24, 198, 51, 100), ADDRESS_PRIVATE},         /* documentation */
    {IPV4(24, 203, 0, 113), ADDRESS_PRIVATE},          /* documentation */
    {IPV4(3, 224), ADDRESS_PRIVATE},                   /* multicast, reserved and broadcast */
    {IPV4(0, 0), ADDRESS_PUBLIC},

    {IPV6(10, 0xfe, 0x80), ADDRESS_FORBIDDEN},                              /* link-local */
    {IPV6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 2, 0x54), ADDRESS_FORBIDDEN}, /* AWS */
    {IPV6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 2, 0x54), ADDRESS_FORBIDDEN}, /* Google */
    {IPV6(128, 0x20, 0x01, 0x00, 0x01, [15] = 1), ADDRESS_PUBLIC},          /* PCP anycast */
    {IPV6(127, 0x20, 0x01, 0x00, 0x01, [15] = 2), ADDRESS_PUBLIC},  /* TURN and SRP anycast */
    {IPV6(32, 0x20, 0x01, 0x00, 0x03), ADDRESS_PUBLIC},             /* AMT */
    {IPV6(48, 0x20, 0x01, 0x00, 0x04, 0x01, 0x12), ADDRESS_PUBLIC}, /* AS112 */
    {IPV6(27, 0x20, 0x01, 0x00, 0x20), ADDRESS_PUBLIC},             /* ORCHIDv2 and drone tags */
    {IPV6(23, 0x20, 0x01), ADDRESS_PRIVATE},             /* protocol assignments, with Teredo */
    {IPV6(32, 0x20, 0x01, 0x0d, 0xb8), ADDRESS_PRIVATE}, /* documentation */
    {IPV6(20, 0x3f, 0xff), ADDRESS_PRIVATE},             /* documentation */
    {IPV6(3, 0x20), ADDRESS_PUBLIC},
};

/* In each of these, an IPv4 address follows the prefix. */
static const struct address_range wrappers[] = {
    IPV6(96, [10] = 0xff, 0xff),      /* mapped, RFC 4291 section 2.5.5.2 */
    IPV6(96, 0x00, 0x64, 0xff, 0x9b), /* NAT64, RFC 6052 section 2.1 */
    IPV6(16, 0x20, 0x02),             /* 6to4, RFC 3056 section 2 */
};

bool address_parse(struct slice text, struct address *address)
{
    char string[ADDRESS_TEXT_SIZE];
    *address = (struct address){0};
    if (slice_has(text, '\0') || !slice_to_string(text, string, sizeof string))
        return false;

    /* Unlike inet_aton, inet_pton takes no octal, hex or shortened form. */
    struct address parsed = {.family = slice_has(text, ':') ? ADDRESS_IPV6 : ADDRESS_IPV4};
    if (inet_pton(parsed.family == ADDRESS_IPV6 ? AF_INET6 : AF_INET, string, parsed.bytes) != 1)
        return false;
    *address = parsed;
    return true;
}

/* Every audit record has one, and inet_ntop goes through printf. */
static void format_ipv4(const uint8_t bytes[4], char text[ADDRESS_TEXT_SIZE])
{
    size_t length = 0;
    for (size_t i = 0; i < 4; i++) {
        if (bytes[i] >= 100)
            text[length++] = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            text[length++] = (char)('0' + bytes[i] / 10 % 10);
        text[length++] = (char)('0' + bytes[i] % 10);
        text[length++] = i < 3 ? '.' : '\0';
    }
}

struct slice address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    text[0] = '\0';
    if (address->family == ADDRESS_IPV4)
        format_ipv4(address->bytes, text);
    else if (address->family == ADDRESS_IPV6)
        REQUIRE(inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE));
    return slice_of(text);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

const struct address loopback_ipv4 = {ADDRESS_IPV4, {127, 0, 0, 1}};
const struct address loopback_ipv6 = {ADDRESS_IPV6, {[15] = 1}};

struct address address_as_dialled(const struct address *address)
{
    struct address plain = address_unmap(address);
    if (plain.family && address_equal(&plain, &(struct address){.family = plain.family}))
        return plain.family == ADDRESS_IPV4 ? loopback_ipv4 : loopback_ipv6;
    return plain;
}

bool address_is_loopback(const struct address *address)
{
    static const struct address_range loopback[] = {
        IPV4(8, 127),
        IPV6(128, [15] = 1),
        IPV6(104, [10] = 0xff, 0xff, 127),
    };
    for (size_t i = 0; i < COUNT_OF(loopback); i++) {
        if (address_range_contains(&loopback[i], address))
            return true;
    }
    return false;
}

struct address address_unwrap(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (address_range_contains(&wrappers[i], address)) {
            struct address inner = {.family = ADDRESS_IPV4};
            memcpy(inner.bytes, &address->bytes[wrappers[i].prefix_length / 8], 4);
            return inner;
        }
    }
    return *address;
}

struct address address_unmap(const struct address *address)
{
    static const struct address_range mapped = IPV6(96, [10] = 0xff, 0xff);
    return address_range_contains(&mapped, address) ? address_unwrap(address) : *address;
}

enum address_class address_classify(const struct address *address)
{
    struct address inner = address_unwrap(address);
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (address_range_contains(&classes[i].range, &inner))
            return classes[i].class;
    }
    return inner.family == ADDRESS_IPV6 ? ADDRESS_PRIVATE : ADDRESS_FORBIDDEN;
}

static struct address keep_prefix(struct address address, unsigned prefix_length)
{
    size_t whole = prefix_length / 8;
    if (whole < sizeof address.bytes) {
        address.bytes[whole] &= (uint8_t)(0xff00U >> prefix_length % 8);
        memset(&address.bytes[whole + 1], 0, sizeof address.bytes - whole - 1);
    }
    return address;
}

bool address_range_parse(struct slice text, struct address_range *range, struct error *error)
{
    struct slice first;
    struct slice bits;
    bool has_bits = slice_cut(text, '/', &first, &bits);
    if (!address_parse(first, &range->first))
        return error_set(error, "\"%.*s\" is not an address range; write one like 10.2.0.0/16",
                         SLICE_PRINT(slice_take(text, 80)));

    unsigned width = range->first.family == ADDRESS_IPV4 ? 32 : 128;
    uint64_t length = width;
    if (has_bits && !slice_to_number(bits, width, &length))
        return error_set(error, "\"%.*s\" has a bad prefix length; write a number from 0 to %u",
                         SLICE_PRINT(slice_take(text, 80)), width);
    range->prefix_length = (unsigned)length;

    /* 10.1.2.3/8 may be a slip for /32, so it is not quietly widened. */
    struct address start = keep_prefix(range->first, range->prefix_length);
    char start_text[ADDRESS_TEXT_SIZE];
    if (!address_equal(&start, &range->first))
        return error_set(error, "\"%.*s\" has bits set after its prefix; write %s/%u or drop the /",
                         SLICE_PRINT(slice_take(text, 80)), address_format(&start, start_text).data,
                         range->prefix_length);
    return true;
}

bool address_range_contains(const struct address_range *range, const struct address *address)
{
    if (range->first.family != address->family)
        return false;
    struct address start = keep_prefix(*address, range->prefix_length);
    return address_equal(&start, &range->first);
}

static bool read_endpoint(struct slice text, struct address *address, uint64_t *port)
{
    if (address_parse(text, address))
        return true;

    struct slice host;
    struct slice rest;
    if (!slice_starts_with(text, SLICE("[")))
        return slice_cut(text, ':', &host, &rest) && address_parse(host, address) &&
               slice_to_number(rest, UINT16_MAX, port);

    if (!slice_cut(slice_drop(text, 1), ']', &host, &rest) || !address_parse(host, address) ||
        address->family != ADDRESS_IPV6)
        return false;
    return rest.length == 0 ||
           (rest.data[0] == ':' && slice_to_number(slice_drop(rest, 1), UINT16_MAX, port));
}

bool endpoint_parse(struct slice text, uint16_t default_port, struct endpoint *endpoint,
                    struct error *error)
{
    uint64_t port = default_port;
    if (!read_endpoint(text, &endpoint->address, &port) || port == 0)
        return error_set(error,
                         "\"%.*s\" is not an IP address %s port from 1 to 65535; "
                         "write ADDRESS:PORT, with IPv6 in brackets",
                         SLICE_PRINT(slice_take(text, 80)),
                         default_port ? "with an optional" : "and a");
    endpoint->port = (uint16_t)port;
    return true;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && address_equal(&a->address, &b->address);
}

struct endpoint_text endpoint_format(const struct endpoint *endpoint)
{
    char address[ADDRESS_TEXT_SIZE];
    struct endpoint_text result;
    (void)snprintf(result.text, sizeof result.text,
                   endpoint->address.family == ADDRESS_IPV6 ? "[%.*s]:%u" : "%.*s:%u",
                   (int)address_format(&endpoint->address, address).length, address,
                   endpoint->port);
    return result;
}
