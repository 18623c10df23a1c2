/*
 * A client's HTTP/1.1 traffic through the proxy, the wire and the broker to origins, and their
 * replies back. An origin gets only what the policy allows there, and a key only where its `to`
 * says. No key reaches the client or a record, each exchange has one record, and all is closed.
 *
 * The input is four bytes (the route, how the client cuts, how origins cut, and `enum manner`) and
 * a script as in origins.h, whose first part is the client's. TLS is taken as done.
 */
#include <sys/socket.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/origins.h"
#include "fuzz/support/processes.h"
#include "lib/base/encoding.h"
#include "lib/base/reader.h"
#include "tests/unit/support/namespace.h"

enum {
    INPUT_LIMIT = 16 * 1024,
    QUIET_TURNS = 4, /* more than bytes need from the client to an origin, or back */
    TURN_LIMIT = 20000,
};

enum manner {
    ORIGINS_ANSWER_EARLY = 1,
    ORIGINS_STAY_OPEN = 2,
    CLIENT_HALF_CLOSES = 4,
    CLIENT_LEAVES_AT_ONCE = 8,
};

#define PLACES "[header:Authorization, 'query:token', 'path:3', 'form:token', 'json:/auth/token']"

static const char policy_text[] =
    "allow: [open.example, 'http://open.example', 'GET *.wild.example',\n"
    "        a.example, 'a.example:8443', 'http://a.example']\n"
    "deny: [bad.wild.example, DELETE open.example, 'a.example/v1/admin/**']\n"
    "secrets:\n"
    "  A: {to: ['POST a.example/v1/**'], placeholder: placeholder-of-a, in: " PLACES "}\n"
    "  B: {to: [b.example], placeholder: placeholder-of-b, exclusive: false}\n";

static const struct entrance {
    enum route_kind kind;
    enum scheme scheme;
    const char *authority;
} entrances[] = {
    {ROUTE_PROXY, SCHEME_HTTP, NULL},         {ROUTE_PORT, SCHEME_HTTP, "192.0.2.1"},
    {ROUTE_PORT, SCHEME_HTTPS, "192.0.2.1"},  {ROUTE_FIXED, SCHEME_HTTPS, "a.example"},
    {ROUTE_FIXED, SCHEME_HTTP, "a.example"},  {ROUTE_FIXED, SCHEME_HTTPS, "a.example:8443"},
    {ROUTE_FIXED, SCHEME_HTTPS, "b.example"}, {ROUTE_FIXED, SCHEME_HTTPS, "open.example"},
};

/* The proxy's side of the client's connection, and the client's own. */
struct connection {
    struct route route;
    struct stream *served;
    struct http1_server server;
    struct stream *client;
    struct buffer received;
};

/* Before the fuzzer starts a thread, after which the kernel would refuse. */
__attribute__((constructor)) static void isolate(void)
{
    namespace_enter();
}

/* The policy again, written apart from config/ so that a fault in the decision is found too. */

static bool is_at(const struct destination *to, enum scheme scheme, const char *host, unsigned port)
{
    return to->scheme == scheme && slice_is(destination_host(to), host) && to->port == port;
}

static bool is_allowed(const struct destination *to, const struct http_head *head)
{
    if (slice_ends_with(destination_host(to), SLICE(".wild.example")))
        return to->scheme == SCHEME_HTTPS && to->port == 443 && slice_is(head->method, "GET") &&
               !head->has_body && !head->is_websocket;
    return is_at(to, SCHEME_HTTPS, "open.example", 443) ||
           is_at(to, SCHEME_HTTP, "open.example", 80) ||
           is_at(to, SCHEME_HTTPS, "a.example", 443) ||
           is_at(to, SCHEME_HTTPS, "a.example", 8443) || is_at(to, SCHEME_HTTP, "a.example", 80) ||
           is_at(to, SCHEME_HTTPS, "b.example", 443);
}

static bool is_denied(struct slice host, struct slice method, struct slice path)
{
    return slice_is(host, "bad.wild.example") ||
           (slice_is(host, "open.example") && slice_is(method, "DELETE")) ||
           (slice_is(host, "a.example") && slice_starts_with(path, SLICE("/v1/admin/")));
}

static unsigned permitted_keys(const struct destination *to, struct slice method, struct slice path)
{
    if (is_at(to, SCHEME_HTTPS, "b.example", 443))
        return slice_is(method, "TRACE") ? 0 : 2;
    return is_at(to, SCHEME_HTTPS, "a.example", 443) && slice_is(method, "POST") &&
           slice_starts_with(path, SLICE("/v1/")) &&
           slice_search(path, SLICE("/../")) == path.length;
}

static void check_request(const struct destination *to, struct slice request, unsigned keys)
{
    struct http1_parser parser;
    struct http1_event event;
    http1_parser_init(&parser, &http1_requests);
    http1_parse(&parser, request, &event);
    if (event.kind == HTTP1_HEAD) {
        const struct http_head *head = &event.head;
        struct destination named;
        PROPERTY(!destination_parse(to->scheme, head->authority, &named));
        PROPERTY(destination_equal(&named, to));

        struct buffer path = {0};
        decode_percent(&path, slice_take(head->target, slice_find(head->target, '?')), false);
        buffer_put_u8(&path, '/');
        PROPERTY(is_allowed(to, head));
        PROPERTY(!is_denied(destination_host(to), head->method, buffer_slice(&path)));
        PROPERTY((keys & ~permitted_keys(to, head->method, buffer_slice(&path))) == 0);
        buffer_free(&path);
    }
    http1_parser_free(&parser);
}

/* Gives the number of requests that carried a key. */
static size_t check_origins(const struct origins *origins, const struct route *route)
{
    size_t with_keys = 0;
    LIST_EACH (link, &origins->all) {
        const struct origin *origin = CONTAINER_OF(link, struct origin, link);
        const struct destination *to = &origin->destination;
        if (route->kind != ROUTE_PROXY)
            PROPERTY(to->scheme == route->destination.scheme &&
                     to->port == route->destination.port);
        if (route->kind == ROUTE_FIXED)
            PROPERTY(destination_equal(to, &route->destination));
        unsigned keys = canaries_find(origins->canaries, buffer_slice(&origin->received));
        check_request(to, buffer_slice(&origin->received), keys);
        with_keys += keys != 0;
    }
    return with_keys;
}

static void check_records(const struct processes_log *log, size_t sent, size_t sent_with_keys)
{
    size_t records = 0;
    size_t with_address = 0;
    size_t with_secrets = 0;
    for (struct reader reader = reader_of(buffer_slice(&log->records)); reader.rest.length;) {
        struct audit_record record;
        PROPERTY(audit_record_decode(reader_string(&reader), &record));
        PROPERTY(record.allowed || !record.address.length);
        records++;
        with_address += record.address.length > 0;
        with_secrets += record.secrets.length > 0;
    }
    PROPERTY(records == log->exchanges);
    PROPERTY(with_address == sent);
    PROPERTY(with_secrets >= sent_with_keys);
}

static void serve(void *owner)
{
    struct connection *connection = owner;
    while (http1_server_advance(&connection->server) == HTTP1_SERVER_TUNNEL)
        processes_serve(&connection->server, connection->served, &connection->route);
}

/* False if neither the client nor an origin saw anything happen. */
static bool turn(struct connection *connection)
{
    size_t before = buffer_length(&connection->received);
    processes_turn();
    if (connection->client) {
        buffer_append(&connection->received, buffer_slice(&connection->client->input));
        buffer_free(&connection->client->input);
    }
    return origins_step() || buffer_length(&connection->received) > before;
}

static void settle(struct connection *connection)
{
    for (size_t quiet = 0; quiet < QUIET_TURNS;)
        quiet = turn(connection) ? 0 : quiet + 1;
}

/* Gives what the client received. */
static struct buffer converse(const struct route *route, struct pieces traffic, unsigned manner,
                              struct origins *origins)
{
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    struct connection connection = {.route = *route, .served = processes_accept(pair[0])};
    stream_own(connection.served, serve, &connection);
    processes_serve(&connection.server, connection.served, &connection.route);
    connection.client = stream_new(origins->loop, pair[1], NULL);
    stream_own(connection.client, NULL, NULL);

    struct slice piece;
    for (size_t count = 1; pieces_next(&traffic, &piece); count++) {
        buffer_append(stream_output(connection.client), piece);
        turn(&connection);
        if (count == PIECE_BUDGET)
            traffic.cutting = CUT_NOWHERE;
    }
    if (manner & CLIENT_HALF_CLOSES)
        REQUIRE(shutdown(pair[1], SHUT_WR) == 0);
    if (!(manner & CLIENT_LEAVES_AT_ONCE))
        settle(&connection);
    stream_close(connection.client, STREAM_DROP);
    connection.client = NULL;

    /* Once every peer has gone, all must close with no help from a timeout. */
    origins->stay_open = false;
    settle(&connection);
    for (size_t turns = 0; !processes_are_idle() || origins->open_sockets; turns++) {
        PROPERTY(turns < TURN_LIMIT);
        turn(&connection);
    }
    return connection.received;
}

static struct route route_through(const struct entrance *entrance)
{
    struct route route = {entrance->kind, .destination.scheme = entrance->scheme};
    if (entrance->authority)
        REQUIRE(!destination_parse(entrance->scheme, slice_of(entrance->authority),
                                   &route.destination));
    return route;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct loop *loop;
    if (!loop)
        loop = processes_start(policy_text);

    struct reader input = reader_of(slice_take(fuzz_input(data, size), INPUT_LIMIT));
    struct canaries canaries;
    canaries_derive(&canaries, input.rest);
    struct route route = route_through(&entrances[reader_u8(&input) % COUNT_OF(entrances)]);
    enum cutting client_cutting = reader_u8(&input) % CUTTING_COUNT;
    enum cutting origin_cutting = reader_u8(&input) % CUTTING_COUNT;
    unsigned manner = reader_u8(&input);
    struct slice traffic = script_next(&input.rest);
    struct origins origins = {.loop = loop,
                              .canaries = &canaries,
                              .script = input.rest,
                              .cutting = origin_cutting,
                              .answer_early = manner & ORIGINS_ANSWER_EARLY,
                              .stay_open = manner & ORIGINS_STAY_OPEN};

    struct processes_log log = {0};
    processes_begin(canaries.keys, &log);
    origins_begin(&origins);
    struct buffer received = converse(&route, pieces_of(traffic, client_cutting), manner, &origins);
    processes_end();

    check_records(&log, origins.all.count, check_origins(&origins, &route));
    PROPERTY(!canaries_find(&canaries, buffer_slice(&received)));
    PROPERTY(!canaries_find(&canaries, buffer_slice(&log.records)));
    origins_end();
    buffer_free(&received);
    buffer_free(&log.records);
    return 0;
}
