/* A URL that is accepted has one canonical host, and written out it leads to the same place. */
#include "lib/url/url.h"
#include "fuzz/fuzz.h"

static void check_host(const struct destination *destination)
{
    struct slice host = destination_host(destination);
    struct slice permitted = destination->address.family == ADDRESS_IPV6
                                 ? SLICE("0123456789abcdef:.[]")
                                 : SLICE("0123456789abcdefghijklmnopqrstuvwxyz-_.");
    PROPERTY(host.length > 0 && host.length == strlen(destination->host));
    PROPERTY(!slice_ends_with(host, SLICE(".")));
    for (size_t i = 0; i < host.length; i++)
        PROPERTY(slice_has(permitted, host.data[i]));
}

static void check_address(const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    struct address again;
    PROPERTY(address_parse(address_format(address, text), &again));
    PROPERTY(address_equal(address, &again));
    struct address inner = address_unwrap(address);
    PROPERTY(address_classify(address) == address_classify(&inner));
    PROPERTY(!address_is_loopback(address) || address_classify(address) != ADDRESS_PUBLIC);
}

/* A literal means the same as an endpoint, such as a name server's. */
static void check_endpoint(const struct destination *destination)
{
    struct buffer text = {0};
    struct endpoint endpoint;
    struct error error;
    destination_write_authority(destination, &text);
    PROPERTY(endpoint_parse(buffer_slice(&text), scheme_default_port(destination->scheme),
                            &endpoint, &error));
    struct destination again;
    destination_from_endpoint(destination->scheme, &endpoint, &again);
    PROPERTY(destination_equal(destination, &again));
    buffer_free(&text);
}

static void check_round_trip(const struct url *url)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s://", scheme_name(url->destination.scheme));
    destination_write_authority(&url->destination, &text);
    buffer_append(&text, url->target);

    struct url again;
    PROPERTY(url_parse_with_tunnels(buffer_slice(&text), &again) == REFUSAL_NONE);
    PROPERTY(destination_equal(&url->destination, &again.destination));
    PROPERTY(slice_equal(url->target, again.target));
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct url url;
    if (url_parse_with_tunnels(fuzz_input(data, size), &url) != REFUSAL_NONE)
        return 0;
    PROPERTY(url.destination.port != 0);
    check_host(&url.destination);
    if (url.destination.address.family != ADDRESS_NONE) {
        check_address(&url.destination.address);
        check_endpoint(&url.destination);
    }
    check_round_trip(&url);
    return 0;
}
