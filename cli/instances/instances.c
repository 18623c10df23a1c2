#include "cli/instances/instances.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/packet.h"

enum {
    STATUS_LIMIT = 64 * 1024,
};

static struct instances *owner_of(const struct instance *instance)
{
    return CONTAINER_OF(instance->link.list, struct instances, all);
}

static void hang_up(struct instance *instance)
{
    stream_close(instance->stream, STREAM_DROP);
    instance->stream = NULL;
    instance->state = INSTANCE_GONE;
}

static bool take_greeting(struct instance *instance, json_t *greeting)
{
    const char *wanted = owner_of(instance)->sandbox;
    if (json_object_get(greeting, "error"))
        return error_set(&instance->problem, "%s", protocol_string(greeting, "error"));
    instance->greeting = json_incref(greeting);
    instance->is_skipped = false;
    instance->state = INSTANCE_IDLE;
    return !wanted || strcmp(wanted, protocol_string(greeting, "sandbox")) == 0;
}

static bool take_message(struct instance *instance, json_t *message)
{
    if (instance->state == INSTANCE_GREETING)
        return take_greeting(instance, message);
    json_t *queue = json_object_get(message, "queue");
    if (queue) {
        json_decref(instance->queue);
        instance->queue = json_incref(queue);
    }
    if (json_object_get(message, "event"))
        return true;
    if (instance->state != INSTANCE_ASKED)
        return error_set(&instance->problem, "it spoke out of turn");
    instance->reply = json_incref(message);
    instance->state = INSTANCE_IDLE;
    return true;
}

static void on_stream(void *owner)
{
    struct instance *instance = owner;
    bool ok = true;
    for (bool more = true; ok && more;) {
        json_auto_t *message = NULL;
        ok = protocol_receive(instance->stream, PROTOCOL_REPLY_LIMIT, &message, &instance->problem);
        more = message != NULL;
        ok = ok && (!message || take_message(instance, message));
    }
    if (!ok || instance->stream->status != STREAM_OPEN)
        hang_up(instance);
}

static void instance_send(struct instance *instance, json_t *request)
{
    REQUIRE(instance->state == INSTANCE_IDLE);
    json_decref(instance->reply);
    instance->reply = NULL;
    instance->state = INSTANCE_ASKED;
    protocol_send(instance->stream, request);
}

bool instance_check_reply(const struct instance *instance, struct error *error)
{
    const char *failure = json_string_value(json_object_get(instance->reply, "error"));
    if (instance->reply)
        return !failure || error_set(error, "%s", failure);
    if (instance->state != INSTANCE_GONE)
        return error_set(error, "it does not answer, and may be suspended");
    return error_set(error, "%s",
                     instance_has_ended(instance) ? "it has ended" : instance->problem.message);
}

char *instance_describe(const struct instance *instance)
{
    if (!instance->greeting)
        return copy_string(instance->socket);
    return format_string("%s (pid %" PRIu64 ")", protocol_string(instance->greeting, "sandbox"),
                         protocol_number(instance->greeting, "pid"));
}

bool instance_has_ended(const struct instance *instance)
{
    return instance->state == INSTANCE_GONE && !instance->problem.message[0];
}

void instance_report(const struct instance *instance)
{
    SCOPED_STRING name = instance_describe(instance);
    struct error error;
    report("%s: %s", name,
           instance_check_reply(instance, &error) ? "its reply makes no sense" : error.message);
}

bool instance_call(struct instance *instance, json_t *request, struct error *error)
{
    struct instances *instances = owner_of(instance);
    if (instance->state != INSTANCE_IDLE) {
        json_decref(request);
        return error_set(error, "the instance does not answer");
    }
    instance_send(instance, request);
    timer_set(&instances->timeout, INSTANCE_TIMEOUT);
    while (instances->timeout.deadline && instance->state == INSTANCE_ASKED)
        loop_turn(instances->loop);
    timer_cancel(&instances->timeout);
    return instance_check_reply(instance, error);
}

/* A stream would drop the descriptor, so this exchange goes round it. */
static int exchange_directly(int connection, struct slice request, struct error *error)
{
    char space[PROTOCOL_REQUEST_LIMIT];
    struct packet packet;
    struct pollfd source = {.fd = connection, .events = POLLIN};
    if (!packet_send(connection, request, -1) || poll(&source, 1, INSTANCE_TIMEOUT) <= 0 ||
        packet_receive(connection, false, space, sizeof space, &packet) != PACKET_RECEIVED) {
        error_format(error, "the instance does not answer");
        return -1;
    }
    if (packet.descriptor < 0) {
        json_auto_t *reply = json_loadb(packet.bytes.data, packet.bytes.length, 0, NULL);
        const char *failure = protocol_string(reply, "error");
        error_format(error, "%s", failure[0] ? failure : "the instance's reply has no descriptor");
    }
    return packet.descriptor;
}

int instance_call_for_descriptor(struct instance *instance, json_t *request, struct error *error)
{
    REQUIRE(instance->state == INSTANCE_IDLE);
    SCOPED(buffer_free) struct buffer line = {0};
    SCOPED(buffer_free) struct buffer unread = {0};
    SSL *no_tls = NULL;
    SCOPED_DESCRIPTOR connection = stream_detach(instance->stream, &unread, &line, &no_tls);
    instance->stream = NULL;
    instance->state = INSTANCE_GONE;
    protocol_encode(&line, request);
    return exchange_directly(connection, buffer_slice(&line), error);
}

void instance_free(struct instance *instance)
{
    hang_up(instance);
    list_remove(&instance->link);
    json_decref(instance->greeting);
    json_decref(instance->reply);
    json_decref(instance->queue);
    free(instance->socket);
    free(instance);
}

static bool is_suspended(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct error ignored;
    SCOPED(buffer_free) struct buffer status = {0};
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           file_read(PATH("/proc/%d/status", peer.pid), STATUS_LIMIT, &status, &ignored) &&
           strstr(buffer_string(&status), "\nState:\tT");
}

static void connect_to(struct instances *instances, const char *socket)
{
    LIST_EACH (link, &instances->all) {
        if (strcmp(INSTANCE_OF(link)->socket, socket) == 0)
            return;
    }
    struct error error;
    int connection = control_socket_connect(&instances->folder, socket, &error);
    if (connection < 0 && errno == ENOENT)
        return;
    struct instance *instance = allocate(sizeof *instance);
    instance->socket = copy_string(socket);
    list_append(&instances->all, &instance->link);
    if (connection < 0) {
        instance->state = INSTANCE_GONE;
        instance->problem = error;
    } else {
        instance->is_skipped = instances->skips_suspended && is_suspended(connection);
        instance->stream = stream_new(instances->loop, connection, NULL);
        stream_own(instance->stream, on_stream, instance);
    }
}

static int is_socket_name(const struct dirent *entry)
{
    return slice_ends_with(slice_of(entry->d_name), SLICE(CONTROL_SOCKET_SUFFIX));
}

static bool instances_discover(struct instances *instances, struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandirat(instances->folder.descriptor, ".", &entries, is_socket_name, versionsort);
    if (count < 0)
        return error_system(error, "cannot list %s", instances->folder.path);
    for (int i = 0; i < count; i++) {
        connect_to(instances, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool has_any(const struct instances *instances, unsigned state)
{
    LIST_EACH (link, &instances->all) {
        if (INSTANCE_OF(link)->state == state && !INSTANCE_OF(link)->is_skipped)
            return true;
    }
    return false;
}

static void wait_while_any(struct instances *instances, unsigned state, uint64_t timeout)
{
    timer_set(&instances->timeout, timeout);
    while (instances->timeout.deadline && has_any(instances, state))
        loop_turn(instances->loop);
    timer_cancel(&instances->timeout);
}

bool instances_gather(struct instances *instances, struct error *error)
{
    if (!instances_discover(instances, error))
        return false;
    wait_while_any(instances, INSTANCE_GREETING, INSTANCE_TIMEOUT);
    LIST_EACH (link, &instances->all) {
        if (instance_has_ended(INSTANCE_OF(link)))
            instance_free(INSTANCE_OF(link));
    }
    return true;
}

static void on_arrivals(struct watch *watch)
{
    char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    if (read(watch_descriptor(watch), events, sizeof events) > 0)
        CONTAINER_OF(watch, struct instances, arrivals)->has_arrivals = true;
}

static bool watch_folder(struct instances *instances, struct error *error)
{
    int descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (descriptor < 0 || inotify_add_watch(descriptor, instances->folder.path, IN_MOVED_TO) < 0) {
        descriptor_close(&descriptor);
        return error_system(error, "cannot watch %s", instances->folder.path);
    }
    watch_init(&instances->arrivals, instances->loop, descriptor, WATCH_READ, on_arrivals);
    watch_start(&instances->arrivals);
    instances->has_arrivals = true;
    return true;
}

bool instances_follow(struct instances *instances, struct error *error)
{
    if (!instances->arrivals.started && !watch_folder(instances, error))
        return false;
    if (instances->has_arrivals && !instances_discover(instances, error))
        return false;
    instances->has_arrivals = false;
    LIST_EACH (link, &instances->all) {
        struct instance *instance = INSTANCE_OF(link);
        if (instance->state == INSTANCE_IDLE && !instance->reply) {
            instance_send(instance, json_pack("{ss}", "command", "watch"));
        } else if (instance->state == INSTANCE_GONE ||
                   (instance->state == INSTANCE_IDLE && !instance->queue)) {
            if (!instance_has_ended(instance))
                instance_report(instance);
            instance_free(instance);
        }
    }
    return true;
}

void instances_ask(struct instances *instances, json_t *request, uint64_t timeout)
{
    LIST_EACH (link, &instances->all) {
        if (INSTANCE_OF(link)->state == INSTANCE_IDLE)
            instance_send(INSTANCE_OF(link), json_incref(request));
    }
    json_decref(request);
    wait_while_any(instances, INSTANCE_ASKED, timeout);
}

bool instances_open(struct instances *instances, const char *sandbox, struct error *error)
{
    *instances = (struct instances){.sandbox = sandbox};
    if (control_folder_open(&instances->folder, error))
        instances->loop = loop_new(error);
    if (instances->loop)
        timer_init(&instances->timeout, instances->loop, timer_cancel);
    return instances->loop != NULL;
}

void instances_close(struct instances *instances)
{
    LIST_EACH (link, &instances->all)
        instance_free(INSTANCE_OF(link));
    watch_close(&instances->arrivals);
    loop_free(instances->loop);
    control_folder_close(&instances->folder);
}
