#include "proxy/route.h"

#include "lib/url/url.h"

static const struct failure fine = {0};

void route_fix(struct route *route, const struct destination *destination)
{
    route->kind = ROUTE_FIXED;
    route->destination = *destination;
    route->contradicted = false;
}

/* With `destination` untouched unless the authority is valid. */
static struct failure read_authority(enum scheme scheme, struct slice authority,
                                     struct destination *destination)
{
    struct destination parsed;
    enum refusal refusal = destination_parse(scheme, authority, &parsed);
    if (refusal)
        return failure_of(refusal, refusal == REFUSAL_MALFORMED ? "its host is not valid" : NULL);
    *destination = parsed;
    return fine;
}

static bool same_host(const struct destination *a, const struct destination *b)
{
    return slice_equal(destination_host(a), destination_host(b));
}

/* A connection to a mapped address arrives as IPv4. The request is judged as it spells the host. */
static bool is_mapped_form(const struct destination *asked, const struct destination *dialled)
{
    struct address address = address_unmap(&asked->address);
    return address.family == ADDRESS_IPV4 && address_equal(&address, &dialled->address);
}

/* RFC 9112 section 3.2.2 lets a proxy ignore Host. We do not guess which was meant. */
static struct failure read_absolute(struct http_head *head, struct arena *arena,
                                    struct destination *destination)
{
    struct url url;
    enum refusal refusal = url_parse(head->target, &url);
    if (refusal == REFUSAL_USERINFO)
        return failure_of(refusal, NULL);
    if (refusal || url.fragment.length)
        return failure_of(REFUSAL_MALFORMED, "its target is not a plain http or https URL");
    *destination = url.destination;

    head->target = url.target;
    if (!slice_starts_with(url.target, SLICE("/"))) {
        char *rooted = arena_array(arena, url.target.length + 2, 1);
        rooted[0] = '/';
        slice_to_string(url.target, rooted + 1, url.target.length + 1);
        head->target = slice_bytes(rooted, url.target.length + 1);
    }

    if (head->authority.length == 0)
        return fine;
    struct failure failure = read_authority(url.destination.scheme, head->authority, destination);
    if (!failure.refusal && !destination_equal(destination, &url.destination)) {
        *destination = url.destination;
        return failure_of(REFUSAL_HOST_MISMATCH, "its target and its Host differ");
    }
    return failure;
}

static struct failure read_relative(const struct route *route, const struct http_head *head,
                                    struct destination *destination)
{
    if (route->kind == ROUTE_PROXY)
        return failure_of(REFUSAL_MALFORMED, "this is a proxy: send an absolute URL, or CONNECT");
    if (head->authority.length)
        return read_authority(route->destination.scheme, head->authority, destination);
    if (http_fields_find(&head->fields, FIELD_HOST))
        return failure_of(REFUSAL_MALFORMED, "its Host is empty");
    *destination = route->destination;
    return fine;
}

struct failure route_request(const struct route *route, struct http_head *head, struct arena *arena,
                             struct destination *destination)
{
    bool relative = slice_starts_with(head->target, SLICE("/")) || slice_is(head->target, "*");
    struct failure failure = relative ? read_relative(route, head, destination)
                                      : read_absolute(head, arena, destination);
    if (failure.refusal || route->kind == ROUTE_PROXY)
        return failure;

    const struct destination *expected = &route->destination;
    if (route->contradicted)
        return failure_of(REFUSAL_HOST_MISMATCH, "its CONNECT and its TLS server name differ");
    if (route->kind == ROUTE_FIXED && !same_host(destination, expected) &&
        !is_mapped_form(destination, expected))
        return failure_of(REFUSAL_HOST_MISMATCH, "its connection was made for another host");
    if (destination->scheme != expected->scheme || destination->port != expected->port)
        return failure_of(REFUSAL_HOST_MISMATCH, "its connection has another scheme or port");
    return fine;
}

static void guess_scheme(struct destination *destination)
{
    bool is_cleartext = destination->port == scheme_default_port(SCHEME_HTTP);
    destination->scheme = is_cleartext ? SCHEME_HTTP : SCHEME_HTTPS;
}

struct failure route_connect(const struct route *route, const struct http_head *head,
                             struct destination *destination)
{
    if (route->kind != ROUTE_PROXY)
        return failure_of(REFUSAL_MALFORMED, "CONNECT works only on the proxy's own port");
    struct failure failure = read_authority(SCHEME_HTTPS, head->target, destination);
    if (failure.refusal)
        return failure;
    /* RFC 9110 section 9.3.6: there is no default port. */
    if (!destination->port_was_written)
        return failure_of(REFUSAL_MALFORMED, "CONNECT needs a port");
    destination->port_was_written = false;
    guess_scheme(destination);

    if (head->authority.length == 0)
        return fine;
    struct destination host;
    failure = read_authority(SCHEME_HTTPS, head->authority, &host);
    if (!failure.refusal && (!same_host(&host, destination) ||
                             (host.port_was_written && host.port != destination->port)))
        return failure_of(REFUSAL_HOST_MISMATCH, "its target and its Host differ");
    return failure;
}

bool route_admit(const struct policy *policy, struct destination *destination)
{
    guess_scheme(destination);
    struct decision as_tcp = policy_decide_tunnel(policy, destination, SCHEME_TCP);
    /* Agents hang on a failed CONNECT, so on the HTTPS port the refusal waits for the request. */
    if (decision_is_final(as_tcp) && (destination->port == scheme_default_port(SCHEME_HTTPS) ||
                                      policy_names_destination(policy, destination) ||
                                      unknown_covers(policy, destination, as_tcp.bound)))
        return true;
    if (as_tcp.refusal == REFUSAL_NOT_ALLOWED)
        return false;
    destination->scheme = SCHEME_TCP;
    return true;
}

struct failure route_secure(struct route *route, struct slice server_name, struct destination *name)
{
    route->destination.scheme = SCHEME_HTTPS;
    *name = route->destination;
    if (server_name.length == 0 && route->kind == ROUTE_PROXY)
        return failure_of(REFUSAL_MALFORMED, "TLS with neither a CONNECT nor a server name");

    if (server_name.length) {
        if (destination_parse(SCHEME_HTTPS, server_name, name) || name->port_was_written)
            return failure_of(REFUSAL_MALFORMED, "its TLS server name is not valid");
        if (route->kind != ROUTE_PROXY)
            name->port = route->destination.port;
    }
    if (route->kind == ROUTE_FIXED)
        route->contradicted = !same_host(name, &route->destination);
    else
        route_fix(route, name);
    return fine;
}
