#include "supervisor/monitor/server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "supervisor/monitor/request.h"

enum {
    CLIENT_LIMIT = 64,
    CLIENT_TIMEOUT = 5 * 1000, /* milliseconds, from accepting to the last byte of the reply */
};

/* Not a stream, which would linger after closing, where it could not give way to a newer client. */
struct client {
    struct link link;
    struct monitor_server *server;
    struct watch watch;
    struct timer deadline;
    struct buffer reply;
    size_t received;
    char head[MONITOR_HEAD_LIMIT];
};

static void client_free(struct client *client)
{
    watch_close(&client->watch);
    timer_cancel(&client->deadline);
    list_remove(&client->link);
    buffer_free(&client->reply);
    free(client);
}

/* Returns the status. */
static const char *write_body(struct monitor_server *server, enum monitor_request request,
                              struct buffer *body)
{
    switch (request) {
    case MONITOR_METRICS:
        metrics_write(server->metrics, !server->why_unready(server), body);
        return "200 OK";
    case MONITOR_HEALTH:
        buffer_append(body, SLICE("ok\n"));
        return "200 OK";
    case MONITOR_READINESS: {
        const char *problem = server->why_unready(server);
        buffer_printf(body, "%s\n", problem ? problem : "ok");
        return problem ? "503 Service Unavailable" : "200 OK";
    }
    default:
        buffer_append(body, SLICE("this port answers GET /metrics, /healthz and /readyz\n"));
        return request == MONITOR_BAD_PATH     ? "404 Not Found"
               : request == MONITOR_BAD_METHOD ? "405 Method Not Allowed"
               : request == MONITOR_TOO_LARGE  ? "431 Request Header Fields Too Large"
                                               : "400 Bad Request";
    }
}

static void write_reply(struct client *client, enum monitor_request request, bool is_head)
{
    SCOPED(buffer_free) struct buffer body = {0};
    const char *status = write_body(client->server, request, &body);
    buffer_printf(&client->reply,
                  "HTTP/1.1 %s\r\n"
                  "Content-Type: text/plain; %scharset=utf-8\r\n"
                  "Content-Length: %zu\r\n"
                  "Allow: GET, HEAD\r\n"
                  "Cache-Control: no-store\r\n"
                  "Connection: close\r\n\r\n",
                  status, request == MONITOR_METRICS ? "version=0.0.4; " : "",
                  buffer_length(&body));
    if (!is_head)
        buffer_append(&client->reply, buffer_slice(&body));
}

static bool is_temporary_failure(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static void on_writable(struct watch *watch)
{
    struct client *client = CONTAINER_OF(watch, struct client, watch);
    struct slice unsent = buffer_slice(&client->reply);
    ssize_t count = send(watch_descriptor(watch), unsent.data, unsent.length, MSG_NOSIGNAL);
    if (count > 0 && (size_t)count < unsent.length)
        buffer_consume(&client->reply, (size_t)count);
    else if (!is_temporary_failure(count))
        client_free(client);
}

static void on_readable(struct watch *watch)
{
    struct client *client = CONTAINER_OF(watch, struct client, watch);
    int descriptor = watch_descriptor(watch);
    ssize_t count = recv(descriptor, client->head + client->received,
                         sizeof client->head - client->received, 0);
    if (count <= 0) {
        if (!is_temporary_failure(count))
            client_free(client);
        return;
    }
    client->received += (size_t)count;
    bool is_head = false;
    enum monitor_request request =
        monitor_request_match(slice_bytes(client->head, client->received), &is_head);
    if (request == MONITOR_INCOMPLETE)
        return;
    write_reply(client, request, is_head);
    watch_stop(watch);
    watch_init(watch, client->server->loop, descriptor, WATCH_WRITE, on_writable);
    watch_start(watch);
}

static void on_deadline(struct timer *timer)
{
    client_free(CONTAINER_OF(timer, struct client, deadline));
}

static void on_accepted(struct accept_loop *accept_loop, int descriptor)
{
    struct monitor_server *server = CONTAINER_OF(accept_loop, struct monitor_server, accept_loop);
    /* Were the newest turned away, idle connections could fail a probe and get us killed. */
    if (server->clients.count == CLIENT_LIMIT)
        client_free(CONTAINER_OF(server->clients.first, struct client, link));

    struct client *client = allocate(sizeof *client);
    client->server = server;
    list_append(&server->clients, &client->link);
    timer_init(&client->deadline, server->loop, on_deadline);
    timer_set(&client->deadline, CLIENT_TIMEOUT);
    watch_init(&client->watch, server->loop, descriptor, WATCH_READ, on_readable);
    watch_start(&client->watch);
}

void monitor_server_start(struct monitor_server *server, int listener)
{
    accept_loop_start(&server->accept_loop, server->loop, listener, on_accepted);
}

void monitor_server_stop(struct monitor_server *server)
{
    if (!server->accept_loop.accepted)
        return;
    LIST_EACH (link, &server->clients)
        client_free(CONTAINER_OF(link, struct client, link));
    accept_loop_stop(&server->accept_loop);
    close(watch_descriptor(&server->accept_loop.acceptable));
}
