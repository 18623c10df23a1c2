/*
 * The one request for a service's settings. A child reads the ticket and connects, and is confined
 * before it reads a byte of TLS or HTTP. Its error messages end up on the user's terminal.
 */
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/run/via.h"
#include "config/service.h"
#include "lib/base/confine.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/forked.h"
#include "lib/net/bundle.h"
#include "lib/net/tls.h"
#include "policy/ticket/ticket.h"

enum {
    PAUSE_LIMIT = 10, /* seconds, for each address and each read or write */
    TIME_LIMIT = 60,  /* seconds in all */
    TICKET_FILE_LIMIT = 4096,
    READ_SIZE = 16 * 1024,
    QUOTE_LIMIT = 300,
};

struct job {
    const struct service_source *service;
    struct slice roots;
    int output;
};

static bool write_request(const struct service_source *service, struct buffer *request,
                          struct error *error)
{
    SCOPED(buffer_free) struct buffer login = {0};
    buffer_append(&login, SLICE("keyhole:"));
    size_t start = buffer_length(&login);
    if (!file_read_regular(service->ticket_file, TICKET_FILE_LIMIT, &login, error))
        return error_wrap(error, "--ticket");
    struct slice text = buffer_slice(&login);
    while (slice_has(SLICE(" \r\n"), text.data[text.length - 1]))
        text.length--;
    struct ticket ticket;
    if (!ticket_parse(slice_drop(text, start), &ticket))
        return error_set(error, "%s must hold only the line that `keyhole ticket issue` printed",
                         service->ticket_file);
    buffer_printf(request,
                  "GET " CLIENT_SETTINGS_PATH " HTTP/1.1\r\nHost: %s:%u\r\nConnection: close\r\n"
                  "Proxy-Authorization: Basic ",
                  service->address.host, service->address.port);
    encode_base64(request, text);
    buffer_append(request, SLICE("\r\n\r\n"));
    return true;
}

static int connect_to(const struct addrinfo *address, struct error *error)
{
    struct timeval pause = {.tv_sec = PAUSE_LIMIT};
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &pause, sizeof pause) == 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &pause, sizeof pause) == 0 &&
        connect(descriptor, address->ai_addr, address->ai_addrlen) == 0)
        return descriptor;
    errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
    error_format_system(error, "cannot reach the service");
    descriptor_close(&descriptor);
    return -1;
}

static int dial(const struct destination *service, struct error *error)
{
    char literal[ADDRESS_TEXT_SIZE];
    const char *host = service->address.family == ADDRESS_NONE
                           ? service->host
                           : address_format(&service->address, literal).data;
    SCOPED_STRING port = format_string("%u", service->port);
    struct addrinfo *addresses = NULL;
    int status =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (status) {
        error_format(error, "cannot resolve the service's name: %s", gai_strerror(status));
        return -1;
    }
    int descriptor = -1;
    for (const struct addrinfo *each = addresses; each && descriptor < 0; each = each->ai_next)
        descriptor = connect_to(each, error);
    freeaddrinfo(addresses);
    return descriptor;
}

/* It reads until the service closes. Settings that were cut short do not decode. */
static bool exchange(SSL *tls, struct slice request, struct buffer *reply, struct error *error)
{
    if (SSL_do_handshake(tls) != 1) {
        const char *problem = tls_verify_problem(tls);
        return problem ? error_set(error,
                                   "its certificate is not trusted (%s); for a private CA, set "
                                   "upstream.ca_file in your policy",
                                   problem)
                       : error_set(error, "the TLS handshake failed; the service needs --tls-cert");
    }
    size_t count = 0;
    if (!SSL_write_ex(tls, request.data, request.length, &count))
        return error_set(error, "the service hung up");
    while (SSL_read_ex(tls, buffer_reserve(reply, READ_SIZE), READ_SIZE, &count)) {
        buffer_commit(reply, count);
        if (buffer_length(reply) > SERVICE_SETTINGS_LIMIT)
            return error_set(error, "its answer is over %zu bytes", SERVICE_SETTINGS_LIMIT);
    }
    return true;
}

static bool take_reply(struct slice reply, int output, struct error *error)
{
    struct slice body = slice_drop(reply, slice_search(reply, SLICE("\r\n\r\n")) + 4);
    if (!reply.length)
        return error_set(error, "the service did not answer");
    if (slice_starts_with(reply, SLICE("HTTP/1.1 407 ")))
        return error_set(
            error, "the service refused the ticket: %.*s",
            SLICE_PRINT(slice_take(ticket_cut_off(slice_before(body, '\n')), QUOTE_LIMIT)));
    if (!slice_starts_with(reply, SLICE("HTTP/1.1 200 ")))
        return error_set(error, "it has no settings to give; it must be `keyhole serve --tickets "
                                "--tls-cert`, and not an older version");
    struct slice authority = service_settings_authority(body);
    X509_STORE *store = authority.length ? roots_new(SLICE(""), authority, error) : NULL;
    X509_STORE_free(store);
    return store ? descriptor_write_all(output, body, error)
                 : error_set(error, "its settings are damaged, or from a newer keyhole");
}

/* The process ends with this, which frees the TLS objects. */
static bool fetch_in_child(const void *argument, struct error *error)
{
    const struct job *job = argument;
    SCOPED(buffer_free) struct buffer request = {0};
    SCOPED(buffer_free) struct buffer system_roots = {0};
    SCOPED(buffer_free) struct buffer reply = {0};
    (void)signal(SIGPIPE, SIG_IGN);
    (void)alarm(TIME_LIMIT);
    if (!confine_memory(error) || !write_request(job->service, &request, error) ||
        !bundle_read_system(&system_roots, error))
        return false;
    SSL_CTX *context = tls_origin_context_new(buffer_slice(&system_roots), job->roots, error);
    SCOPED_DESCRIPTOR descriptor = context ? dial(&job->service->address, error) : -1;
    if (descriptor < 0)
        return false;
    SSL *tls = tls_origin_new(context, &job->service->address, false);
    REQUIRE(SSL_set_fd(tls, descriptor));
    (void)close(STDIN_FILENO);
    (void)close(STDOUT_FILENO);
    return confine_privileges(error) && confine_system_calls(CONFINE_KEY_HOLDER, error) &&
           exchange(tls, buffer_slice(&request), &reply, error) &&
           take_reply(buffer_slice(&reply), job->output, error);
}

bool via_fetch(const struct service_source *service, struct slice roots, struct buffer *settings,
               struct error *error)
{
    SCOPED_DESCRIPTOR output = memory_file_empty("keyhole-settings", error);
    return output >= 0 &&
           run_in_child(fetch_in_child, &(struct job){service, roots, output}, error) &&
           descriptor_read_all(output, SERVICE_SETTINGS_LIMIT, settings, error) &&
           (buffer_length(settings) || error_set(error, "its settings are empty"));
}
