#include "lib/http/http2_grammar.h"

#include <nghttp2/nghttp2.h>

#include "lib/base/memory.h"

static int check_status(const uint8_t *value, size_t length)
{
    uint64_t status = 0;
    return length == 3 && slice_to_number(slice_bytes(value, length), 999, &status);
}

static const struct {
    const char *name;
    enum http2_block_kind kind;
    int (*check)(const uint8_t *value, size_t length);
} pseudo_fields[] = {
    {":method", HTTP2_REQUEST, nghttp2_check_method},
    {":scheme", HTTP2_REQUEST, nghttp2_check_header_value},
    {":authority", HTTP2_REQUEST, nghttp2_check_authority},
    {":path", HTTP2_REQUEST, nghttp2_check_path},
    {":status", HTTP2_REPLY, check_status},
};

/* RFC 9113 section 8.2.2. */
static const char *const connection_fields[] = {"connection", "keep-alive", "proxy-connection",
                                                "transfer-encoding", "upgrade"};

/* RFC 9113 section 8.3. */
static bool accept_pseudo_field(struct http2_grammar *grammar, struct slice name,
                                struct slice value)
{
    for (size_t i = 0; i < COUNT_OF(pseudo_fields); i++) {
        if (!slice_is(name, pseudo_fields[i].name))
            continue;
        bool is_repeated = grammar->pseudo_fields_seen & (1U << i);
        grammar->pseudo_fields_seen |= 1U << i;
        return !is_repeated && !grammar->has_regular_field &&
               grammar->kind == pseudo_fields[i].kind && value.length > 0 &&
               pseudo_fields[i].check((const uint8_t *)value.data, value.length);
    }
    return false;
}

bool http2_grammar_accept(struct http2_grammar *grammar, struct slice name, struct slice value)
{
    if (slice_starts_with(name, SLICE(":")))
        return accept_pseudo_field(grammar, name, value);
    grammar->has_regular_field = true;

    for (size_t i = 0; i < COUNT_OF(connection_fields); i++) {
        if (slice_is(name, connection_fields[i]))
            return false;
    }
    if (slice_is(name, "te"))
        return slice_equal_fold(value, SLICE("trailers"));
    if (slice_is(name, "host") && grammar->kind == HTTP2_REQUEST)
        return value.length && nghttp2_check_authority((const uint8_t *)value.data, value.length);
    /* RFC 9113 section 8.2.1. */
    return nghttp2_check_header_name((const uint8_t *)name.data, name.length) &&
           nghttp2_check_header_value((const uint8_t *)value.data, value.length);
}
