#include "supervisor/sessions.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "ipc/connect.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "supervisor/signer.h"

enum {
    SESSION_LIMIT = 256,
    TENANT_SHARE = 4,        /* a tenant may have a quarter of them */
    DESCRIPTOR_COST = 10,    /* twice what each takes here, to leave as many for all else */
    EXIT_TIMEOUT = 5 * 1000, /* milliseconds */
    SIGNER_GRACE = 500,      /* for one that outlives its session to say why it failed */
    KEY_SIZE = 32,
};

struct session_child {
    struct child child;
    struct link link;
    struct sessions *sessions;
    struct arena arena;
    struct slice policy;
    struct slice sandbox;
    struct destination destination;
    uint32_t generation; /* of the last policy that it was sent */
    struct secret_wait secret;
    const struct secret *wanted; /* these two are valid while it waits for that */
    const struct session_target *target;
    struct helper signer;
    char cancel_key[KEY_SIZE];
    bool is_direct;
    struct timer deadline;
};

static struct session_child *session_of(struct link *link)
{
    return CONTAINER_OF(link, struct session_child, link);
}

static struct child *lasting_child(const struct sessions *sessions, enum child_kind kind)
{
    return sessions->config.registry->children[kind];
}

static bool has_tenant(const struct session_child *session, struct slice policy,
                       struct slice sandbox)
{
    return slice_equal(session->policy, policy) && slice_equal(session->sandbox, sandbox);
}

/* The descriptor stays the caller's. In place of an SSH key, the session gets a signer. */
static void on_secret(struct secret_wait *wait, int descriptor)
{
    struct session_child *session = CONTAINER_OF(wait, struct session_child, secret);
    bool is_key = descriptor >= 0 && session->child.kind == CHILD_SSH;
    SCOPED_DESCRIPTOR signer =
        is_key ? signer_start(&session->signer, session->wanted, descriptor, session->target) : -1;
    child_send(&session->child, CONTROL_SECRET, 0, NULL, is_key ? signer : descriptor);
}

/* By the policy in force, of which the session may not have heard yet. */
static void fetch_secret(struct session_child *session, struct slice text)
{
    struct slice name;
    struct slice user;
    slice_cut(text, ' ', &name, &user);
    struct secret_loader *loader =
        policy_registry_find(session->sessions->config.registry, session->policy);
    const struct session_target *target = loader ? loader->policy->targets : NULL;
    while (target && (target = session_target_at(target, &session->destination)) &&
           !(slice_equal(loader->policy->secrets[target->secret].name, name) &&
             slice_equal(target->user, user)))
        target = target->next;
    session->secret.ready = on_secret;
    session->target = target;
    session->wanted = target ? &loader->policy->secrets[target->secret] : NULL;
    if (target && child_kind_of_session(target->protocol) == session->child.kind)
        secret_loader_ask(loader, target->secret, &session->secret);
    else
        on_secret(&session->secret, -1);
}

/* A client that came straight to the proxy's port cancels with no ticket, so `asker` is null. */
static void pass_on_cancel(struct sessions *sessions, const struct session_child *asker,
                           const char *text)
{
    char key[KEY_SIZE] = "";
    slice_to_string(slice_of(text), key, sizeof key);
    LIST_EACH (link, &sessions->running) {
        struct session_child *each = session_of(link);
        if (key[0] && sodium_memcmp(each->cancel_key, key, sizeof key) == 0 &&
            (asker ? has_tenant(each, asker->policy, asker->sandbox) : each->is_direct))
            child_send(&each->child, CONTROL_CANCEL, 0, NULL, -1);
    }
}

void sessions_cancel_direct(struct sessions *sessions, const char *key)
{
    pass_on_cancel(sessions, NULL, key);
}

static void on_line(struct child *child, const char *line)
{
    supervisor_notice(CONTAINER_OF(child, struct session_child, child)->sessions->config.options,
                      "%s: %s", child_kind_name(child->kind), line);
}

static void on_message(struct child *child, const struct control_message *message)
{
    struct session_child *session = CONTAINER_OF(child, struct session_child, child);
    if (message->type == CONTROL_READY) {
        child->is_ready = true;
        /* Its client now has a say in what it does, so we kill it sooner than wait for it. */
        child->must_keep_up = true;
    } else if (message->type == CONTROL_FAILED) {
        on_line(child, message->text);
        child_kill(child);
    } else if (message->type == CONTROL_SECRET_WANTED && !session->secret.ready && child->pid) {
        fetch_secret(session, slice_of(message->text));
    } else if (message->type == CONTROL_CANCEL_KEY && !session->cancel_key[0]) {
        slice_to_string(slice_of(message->text), session->cancel_key, KEY_SIZE);
        session->is_direct = message->number != 0;
    } else if (message->type == CONTROL_CANCEL) {
        pass_on_cancel(session->sessions, session, message->text);
        child_send(child, CONTROL_CANCEL, 0, NULL, -1);
    } else if (!ref_keeper_take(session->sessions->refs, child, message)) {
        child_kill(child);
    }
}

static void session_free(struct session_child *session)
{
    list_remove(&session->link);
    list_remove(&session->secret.link);
    timer_cancel(&session->deadline);
    arena_free(&session->arena);
    free(session);
}

/* One that fails may take its record with it, so the log hears of it. */
static void on_session_exit(struct child *child, int status)
{
    struct session_child *session = CONTAINER_OF(child, struct session_child, child);
    if (status != 0) {
        struct error end;
        process_describe_end("a session", status, &end);
        on_line(child, end.message);
        audit_log_event(session->sessions->config.log, "session-failed", session->sandbox.data,
                        child_kind_name(child->kind));
    }
    if (session->signer.pid)
        session->signer.deadline = clock_now() + SIGNER_GRACE;
    else
        session_free(session);
}

static void on_signer_exit(struct helper *helper, int output, const struct error *problem)
{
    struct session_child *session = CONTAINER_OF(helper, struct session_child, signer);
    if (output < 0 && !helper->killed_for)
        on_line(&session->child, problem->message);
    descriptor_close(&output);
    if (!session->child.pid)
        session_free(session);
}

static void on_deadline(struct timer *timer)
{
    child_kill(&CONTAINER_OF(timer, struct session_child, deadline)->child);
}

static void stop(struct session_child *session)
{
    if (session->deadline.deadline)
        return;
    child_send(&session->child, CONTROL_DRAIN, 0, NULL, -1);
    timer_set(&session->deadline, EXIT_TIMEOUT);
}

/* Gives it a channel to the connector or the ca, which is good for its own destination alone. */
static void introduce(struct session_child *session, enum child_kind kind)
{
    enum control_type type =
        kind == CHILD_CA ? CONTROL_SESSION_CERTIFICATES : CONTROL_SESSION_CONNECTS;
    struct child *server = lasting_child(session->sessions, kind);
    if (!server->is_ready || !control_is_for(type, session->child.kind))
        return;
    SCOPED_STRING text = format_string("%s:%u %s", session->destination.host,
                                       session->destination.port, session->policy.data);
    struct error error;
    if (!children_share_pair(&session->child, server, 0, type, 0, text, SOCK_SEQPACKET, &error))
        stop(session);
}

static void send_policy(struct session_child *session, const struct secret_loader *loader)
{
    struct child *child = &session->child;
    session->generation = loader->generation;
    child_send_about(child, loader->generation, CONTROL_POLICY, 0, NULL, loader->policy_file);
    child_send_about(child, loader->generation, CONTROL_KEEP, 1, NULL, -1);
    child_send(child, CONTROL_COMMIT, 0, NULL, -1);
}

/* It is not in the policy's file, which the other children read too. */
static bool send_host_key(struct child *child, const struct policy *policy, struct error *error)
{
    SCOPED_DESCRIPTOR file = memory_file("host key", policy->ssh_host_key, error);
    if (file >= 0)
        child_send(child, CONTROL_PORT_IDENTITY, 0, NULL, file);
    return file >= 0;
}

static bool configure(struct session_child *session, const struct secret_loader *loader, int proxy,
                      struct error *error)
{
    struct sessions *sessions = session->sessions;
    struct child *child = &session->child;
    sessions->config.verifier = sessions->tickets->file;
    if (!ref_keeper_tell(sessions->refs, child, error) ||
        !child_config_send_session(&sessions->config, child, session->sandbox.data, loader,
                                   error) ||
        (child->kind == CHILD_SSH && !send_host_key(child, loader->policy, error)))
        return false;
    send_policy(session, loader);
    child_send(child, CONTROL_AUDIT_STATE, audit_log_problem(sessions->config.log) != NULL, NULL,
               -1);
    introduce(session, CHILD_CONNECTOR);
    introduce(session, CHILD_CA);
    SCOPED_STRING text =
        format_string("%s:%u", session->destination.host, session->destination.port);
    child_send(child, CONTROL_SESSION, 0, text, proxy);
    child_send(child, CONTROL_START, 0, NULL, -1);
    return true;
}

static bool check_room(const struct sessions *sessions, struct slice policy, struct slice sandbox,
                       struct error *error)
{
    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    size_t limit = size_min(SESSION_LIMIT, files.rlim_cur / DESCRIPTOR_COST);
    size_t own = 0;
    LIST_EACH (link, &sessions->running)
        own += has_tenant(session_of(link), policy, sandbox);
    return (sessions->running.count < limit &&
            (!sessions->config.options->tenant_connections || own < limit / TENANT_SHARE)) ||
           error_set(error, "too many SSH and Postgres connections are open");
}

/* The proxy's end of the pair, or -1. */
static int launch(struct sessions *sessions, const struct connect_request *request,
                  const struct secret_loader *loader, enum session_protocol protocol,
                  struct error *error)
{
    static const struct child_events events = {on_message, on_line, on_session_exit};
    const struct supervisor_options *options = sessions->config.options;
    struct slice sandbox =
        options->tenant_connections ? request->sandbox : slice_of(options->sandbox);
    int pair[2];
    if (!check_room(sessions, request->policy, sandbox, error) ||
        !child_make_pair(SOCK_STREAM, pair, error))
        return -1;
    struct session_child *session = allocate(sizeof *session);
    session->child = (struct child){child_kind_of_session(protocol),
                                    sessions->config.registry->loop, .events = &events};
    session->sessions = sessions;
    session->signer = (struct helper){.loop = session->child.loop, .done = on_signer_exit};
    session->policy = arena_copy(&session->arena, request->policy);
    session->sandbox = arena_copy(&session->arena, sandbox);
    session->destination = request->destination;
    timer_init(&session->deadline, session->child.loop, on_deadline);
    list_append(&sessions->running, &session->link);
    if (!child_start(&session->child, error)) {
        session_free(session);
        descriptor_close(&pair[0]);
    } else if (!configure(session, loader, pair[1], error)) {
        child_kill(&session->child);
        descriptor_close(&pair[0]);
    }
    descriptor_close(&pair[1]);
    return pair[0];
}

/* A session whose answer is lost sees its pair close, and exits. */
static void answer(struct sessions *sessions, int channel, const struct connect_request *request)
{
    const struct secret_loader *loader =
        policy_registry_find(sessions->config.registry, request->policy);
    const struct session_target *target =
        loader ? session_target_at(loader->policy->targets, &request->destination) : NULL;
    struct error error = {"its policy has changed; connect again"};
    SCOPED_DESCRIPTOR end =
        target ? launch(sessions, request, loader, target->protocol, &error) : -1;
    struct connect_result result = {0};
    if (end < 0) {
        result.refusal = target ? REFUSAL_OVERLOADED : REFUSAL_NOT_ALLOWED;
        result.detail = slice_of(error.message);
    }
    SCOPED(buffer_free) struct buffer bytes = {0};
    connect_answer_encode(request->id, &result, &bytes);
    (void)!packet_send(channel, buffer_slice(&bytes), end);
}

static void on_request(struct watch *watch)
{
    struct session_channel *channel = CONTAINER_OF(watch, struct session_channel, readable);
    char space[CONTROL_TEXT_LIMIT];
    struct packet packet;
    struct connect_request request;
    enum packet_result result =
        packet_receive(watch_descriptor(watch), false, space, sizeof space, &packet);
    descriptor_close(&packet.descriptor);
    if (result == PACKET_ENDED)
        watch_close(watch);
    else if (result == PACKET_RECEIVED && !connect_request_decode(packet.bytes, &request))
        child_kill(lasting_child(channel->sessions, CHILD_PROXY));
    else if (result == PACKET_RECEIVED && request.type == CONNECT_OPEN)
        answer(channel->sessions, watch_descriptor(watch), &request);
}

/* Not before a policy has a target, so that other users pay nothing. */
static void serve_proxy(struct sessions *sessions)
{
    struct child *proxy = lasting_child(sessions, CHILD_PROXY);
    if (!proxy->is_ready || !policy_registry_has_targets(sessions->config.registry))
        return;
    for (unsigned i = 0; i < sessions->config.options->workers; i++) {
        struct session_channel *channel = &sessions->channels[i];
        int pair[2];
        struct error error;
        if (channel->readable.started)
            continue;
        if (!child_make_pair(SOCK_SEQPACKET, pair, &error)) {
            child_kill(proxy);
            return;
        }
        channel->sessions = sessions;
        watch_init(&channel->readable, proxy->loop, pair[0], WATCH_READ, on_request);
        watch_start(&channel->readable);
        child_send(proxy, CONTROL_LAUNCHER, i, NULL, pair[1]);
        descriptor_close(&pair[1]);
    }
}

static void close_channels(struct sessions *sessions)
{
    for (size_t i = 0; i < WORKER_LIMIT; i++)
        watch_close(&sessions->channels[i].readable);
}

void sessions_follow_policies(struct sessions *sessions)
{
    serve_proxy(sessions);
    LIST_EACH (link, &sessions->running) {
        struct session_child *session = session_of(link);
        const struct secret_loader *loader =
            policy_registry_find(sessions->config.registry, session->policy);
        if (!loader)
            stop(session);
        else if (loader->generation != session->generation)
            send_policy(session, loader);
    }
}

void sessions_join(struct sessions *sessions, const struct child *child)
{
    if (child->kind == CHILD_PROXY) {
        close_channels(sessions);
        serve_proxy(sessions);
    } else if (child->kind != CHILD_BROKER) {
        LIST_EACH (link, &sessions->running)
            introduce(session_of(link), child->kind);
    }
}

void sessions_tell(struct sessions *sessions, enum control_type type, uint32_t number,
                   int descriptor)
{
    LIST_EACH (link, &sessions->running)
        child_send(&session_of(link)->child, type, number, NULL, descriptor);
}

void sessions_close(struct sessions *sessions)
{
    close_channels(sessions);
    LIST_EACH (link, &sessions->running)
        stop(session_of(link));
    while (sessions->running.count)
        loop_turn(sessions->config.registry->loop);
}
