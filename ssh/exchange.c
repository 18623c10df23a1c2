/*
 * Presents a command to the filter chain. The chain reads no body in a tunnel, so what a command
 * does is judged here, in the last place before the operator is asked.
 */
#include "filter/git.h"
#include "filter/hold.h"
#include "filter/operation.h"
#include "filter/record.h"
#include "lib/base/encoding.h"
#include "ssh/command.h"
#include "ssh/connection.h"

struct command_exchange {
    struct exchange exchange;
    struct command *command; /* it outlasts every call but `release` */
};

static struct command *command_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct command_exchange, exchange)->command;
}

/* A key for the command's own repository comes before one for the whole account. */
static const struct session_target *find_target(const struct command *command)
{
    const struct session *session = command->connection->session;
    struct slice repository = slice_without_suffix(command->git.repository, SLICE(".git"));
    const struct session_target *found = NULL;
    for (const struct session_target *each = NULL; (each = session_next_target(session, each));) {
        if (!slice_equal(each->user, command->connection->user))
            continue;
        if (each->database.length && slice_equal(each->database, repository))
            return each;
        if (!each->database.length && !found)
            found = each;
    }
    return found;
}

static bool judge_git(struct exchange *exchange, const struct command *command,
                      struct http_head *head)
{
    struct decision decision =
        ssh_git_decide(exchange->policy, &exchange->request, command->git.is_push);
    if (decision.rule.length)
        exchange->record.rule = decision.rule;
    if (decision.refusal)
        return exchange_refuse(exchange, decision.refusal, "%s/%.*s: %s",
                               exchange->destination.host, SLICE_PRINT(command->git.repository),
                               decision.detail);
    return !command->is_pushing ||
           git_push_head(exchange, head, true,
                         ssh_git_needs_entry(exchange->policy, &exchange->request, true));
}

static struct operation operation_of(const struct command *command)
{
    return (struct operation){command->kind == COMMAND_OTHER ? OPERATION_COMMAND
                                                             : OPERATION_SESSION,
                              .name = command->text};
}

/* The server would answer with a token. Given no URL, git-lfs goes on to the repository's HTTPS. */
static bool answer_lfs(struct exchange *exchange, const struct command *command)
{
    operation_note(exchange, operation_of(command));
    operation_answer(exchange, REFUSAL_NONE, SLICE("application/json"), SLICE("{}\n"));
    exchange_end(exchange, (struct failure){0});
    return false;
}

static bool judge_other(struct exchange *exchange, const struct command *command)
{
    if (command->kind == COMMAND_SUBSYSTEM && !slice_is(command->text, "sftp")) {
        operation_note(exchange, operation_of(command));
        return exchange_refuse(exchange, REFUSAL_DENIED, "the only subsystem that passes is sftp");
    }
    exchange->protocol = PROTOCOL_SSH;
    exchange->services = ssh_services_match(exchange->policy, command->connection->user,
                                            &exchange->destination, &exchange->arena);
    /* On a terminal, many a command starts a pager, from which a shell can be had. */
    return operation_check(exchange, operation_of(command)) &&
           (command->kind != COMMAND_OTHER || !command->has_terminal ||
            operation_check(exchange,
                            (struct operation){OPERATION_SESSION, .name = SLICE("terminal")}));
}

static bool judge(struct exchange *exchange, struct http_head *head)
{
    const struct command *command = command_of(exchange);
    const struct connection *connection = command->connection;
    if (!connection->session)
        return exchange_survives(exchange, connection->failure);
    /* The operator's yes to the connection is no answer about what a command does. */
    if (exchange->is_approved) {
        exchange->is_approved = false;
        exchange->decision.refusal = REFUSAL_NONE;
    }
    if (command->kind == COMMAND_OTHER &&
        slice_is(slice_before(command->text, ' '), "git-lfs-authenticate"))
        return answer_lfs(exchange, command);
    const struct session_target *target = find_target(command);
    if (!target) {
        if (command->kind != COMMAND_GIT)
            operation_note(exchange, operation_of(command));
        return exchange_refuse(
            exchange, REFUSAL_SECRET_NOT_BOUND, "no secret's \"to\" has the user %s on this host%s",
            connection->user.data,
            command->kind == COMMAND_GIT ? ", for this repository" : ", for more than git");
    }
    exchange->record.rule = arena_copy(&exchange->arena, target->text);
    /* The operator is asked only about a request that is held. */
    if (!command->is_pushing)
        hold_request(exchange, head);
    return command->kind == COMMAND_GIT ? judge_git(exchange, command, head)
                                        : judge_other(exchange, command);
}

static bool send_on(struct exchange *exchange, struct http_head *head)
{
    struct command *command = command_of(exchange);
    struct connection *connection = command->connection;
    if (!connection->session)
        return exchange_survives(exchange, connection->failure);
    const struct session_target *target = find_target(command);
    if (connection->target && connection->target != target)
        return exchange_refuse(exchange, REFUSAL_SECRET_NOT_BOUND,
                               "this connection serves %s; make another, as with ControlPath=none",
                               connection->target->text.data);
    connection->target = target;
    const struct secret *secret =
        policy_diff_find_secret(exchange->policy, ~(secret_set)0,
                                connection->session->exchange.policy->secrets[target->secret].name);
    exchange->swapped = secret ? (secret_set)1 << (secret - exchange->policy->secrets) : 0;
    if (command->is_pushing)
        command_note_sending(command);
    exchange_forward(exchange, &command->origin_end, head);
    return true;
}

void command_note_sending(const struct command *command)
{
    const struct upstream_report *report = &command->connection->session->exchange.report;
    command->exchange->report.address = report->address;
    command->exchange->report.is_own_address = report->is_own_address;
    command->exchange->report.sent = true;
}

static struct exchange *open_exchange(const struct connection *connection)
{
    static const struct filter judging = {.head = judge, .end = git_push_end};
    static const struct filter sending = {.head = send_on};
    static const struct chain chain = {
        sizeof(struct command_exchange),
        .own = {[PHASE_APPROVE] = &judging, [PHASE_SEND] = &sending}};
    const struct exchange *session = &connection->session->exchange;
    struct exchange *exchange =
        exchange_new(connection->worker->policy_context, session->tenant, &chain);
    /* The client may have used another spelling of localhost, which the rules would miss. */
    exchange->destination = session_next_target(connection->session, NULL)->destination;
    exchange->is_approved = session->is_approved;
    record_client(exchange, session->record.client);
    return exchange;
}

/* The path of all that is not git's. It is how the log names the user. */
static void write_home(const struct connection *connection, struct buffer *target)
{
    buffer_append(target, SLICE("/~"));
    encode_percent(target, connection->user);
}

void command_begin_exchange(struct command *command)
{
    struct exchange *exchange = command->exchange = open_exchange(command->connection);
    CONTAINER_OF(exchange, struct command_exchange, exchange)->command = command;
    SCOPED(buffer_free) struct buffer target = {0};
    if (command->kind == COMMAND_GIT)
        buffer_printf(&target, "/%.*s/%s", SLICE_PRINT(command->git.repository),
                      command->git.program);
    else
        write_home(command->connection, &target);
    /* Any other command's input waits until it runs, so it is no part of what is judged. */
    struct http_head head = {.method = SLICE("SSH"),
                             .target = buffer_slice(&target),
                             .has_body = command->is_pushing,
                             .length = HTTP_LENGTH_UNKNOWN};
    exchange->is_body_opaque = !command->is_pushing;
    http_link(&command->client_end, &exchange->client);
    http_send_head(&command->client_end, &head);
}

void record_forwarding(struct connection *connection, const char *kind)
{
    if (!connection->session)
        return;
    struct exchange *exchange = open_exchange(connection);
    SCOPED(buffer_free) struct buffer target = {0};
    write_home(connection, &target);
    record_request(exchange,
                   &(struct http_head){.method = SLICE("SSH"), .target = buffer_slice(&target)});
    operation_note(exchange, (struct operation){OPERATION_FORWARD, .name = slice_of(kind)});
    exchange->record.rule = SLICE("no forwarding"); /* so that no rule is suggested */
    exchange_end(exchange, failure_of(REFUSAL_DENIED, NULL));
}
