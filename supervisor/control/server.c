#include "supervisor/control/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "supervisor/accept_loop.h"
#include "supervisor/control/actions.h"
#include "supervisor/control/socket.h"

enum {
    CLIENT_LIMIT = 32,
    CLIENT_TIMEOUT = 30 * 1000, /* milliseconds, for each request of one that does not watch */
};

struct control_server {
    struct loop *loop;
    struct supervisor *supervisor;
    const struct supervisor_options *options;
    struct control_folder folder;
    char *name;
    int listener;
    struct accept_loop accept_loop;
    struct list clients;
};

static void client_free(struct caller *caller, enum stream_closing how)
{
    actions_forget(caller);
    stream_close(caller->stream, how);
    list_remove(&caller->link);
    free(caller);
}

/* A client that does not read its replies gets no more of them. */
static bool is_busy(const struct caller *caller)
{
    return caller->reload || stream_is_congested(caller->stream);
}

static bool take_requests(struct caller *caller, struct error *error)
{
    while (!is_busy(caller)) {
        json_auto_t *request = NULL;
        if (!protocol_receive(caller->stream, PROTOCOL_REQUEST_LIMIT, &request, error))
            return false;
        if (!request)
            break;
        stream_set_timeout(caller->stream, CLIENT_TIMEOUT);
        actions_perform(caller, request);
    }
    return true;
}

static void on_client(void *owner)
{
    struct caller *caller = owner;
    struct stream *stream = caller->stream;
    struct error error;
    if (!take_requests(caller, &error)) {
        protocol_send(stream, protocol_failure(error.message));
        client_free(caller, STREAM_FINISH);
    } else if (stream->status != STREAM_OPEN && !is_busy(caller)) {
        client_free(caller, STREAM_FINISH);
    } else if (stream->timed_out && !caller->reload && !caller->watch.link.list) {
        client_free(caller, stream_backlog(stream) ? STREAM_FINISH : STREAM_DROP);
    } else {
        if (caller->queue_has_changed && !is_busy(caller))
            actions_send_queue(caller);
        stream_pause(stream, is_busy(caller));
    }
}

static void greet(struct control_server *server, int connection, const struct ucred *peer)
{
    struct stream *stream = stream_new(server->loop, connection, NULL);
    struct caller *caller = allocate(sizeof *caller);
    *caller = (struct caller){.supervisor = server->supervisor,
                              .options = server->options,
                              .stream = stream,
                              .connection = connection,
                              .identity = audit_actor_of(peer->uid, peer->pid)};
    list_append(&server->clients, &caller->link);
    SCOPED(buffer_free) struct buffer revocations = {0};
    encode_percent(&revocations, slice_of(server->options->revocations));
    protocol_send(stream, json_pack("{sosiss}", "sandbox",
                                    protocol_text(slice_of(server->options->sandbox)), "pid",
                                    getpid(), "revocations", buffer_string(&revocations)));
    stream_set_timeout(stream, CLIENT_TIMEOUT);
    stream_own(stream, on_client, caller);
}

/* At once, so that those who are turned away cannot use up descriptors. */
static void refuse_connection(int connection, const char *why)
{
    SCOPED(buffer_free) struct buffer line = {0};
    protocol_encode(&line, protocol_failure(why));
    struct slice text = buffer_slice(&line);
    (void)send(connection, text.data, text.length, MSG_NOSIGNAL);
    close(connection);
}

static void on_accepted(struct accept_loop *accept_loop, int connection)
{
    struct control_server *server = CONTAINER_OF(accept_loop, struct control_server, accept_loop);
    struct error error;
    struct ucred peer;
    if (!control_socket_admits(server->listener, connection, &peer, &error))
        refuse_connection(connection, error.message);
    else if (server->clients.count >= CLIENT_LIMIT)
        refuse_connection(connection, "too many clients are connected");
    else
        greet(server, connection, &peer);
}

struct control_server *control_server_start(struct loop *loop, struct supervisor *supervisor,
                                            const struct supervisor_options *options)
{
    struct error error;
    struct control_server *server = allocate(sizeof *server);
    *server = (struct control_server){
        .loop = loop, .supervisor = supervisor, .options = options, .listener = -1};
    if (control_folder_open(&server->folder, &error))
        server->listener = control_socket_listen(&server->folder, &server->name, &error);
    if (server->listener < 0) {
        report("no control socket, so `keyhole approve` and `keyhole reload` cannot reach "
               "this instance: %s; KEYHOLE_RUNTIME_DIR can name another place for it",
               error.message);
        control_server_stop(server);
        return NULL;
    }
    accept_loop_start(&server->accept_loop, loop, server->listener, on_accepted);
    return server;
}

void control_server_stop(struct control_server *server)
{
    if (!server)
        return;
    LIST_EACH (link, &server->clients)
        client_free(CONTAINER_OF(link, struct caller, link), STREAM_DROP);
    accept_loop_stop(&server->accept_loop);
    if (server->listener >= 0)
        (void)unlinkat(server->folder.descriptor, server->name, 0);
    descriptor_close(&server->listener);
    control_folder_close(&server->folder);
    free(server->name);
    free(server);
}
