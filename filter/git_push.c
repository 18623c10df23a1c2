/* Holds a push until its commands have come, and judges them. Its pack then streams unread. */
#include "filter/git.h"
#include "filter/hold.h"
#include "filter/operation.h"
#include "policy/git_report.h"

#define RESULT_TYPE "application/x-git-receive-pack-result"

enum {
    COMMANDS_LIMIT = 512 * 1024, /* about 4,000 refs */
    PULSE = 1000,                /* milliseconds */
};

struct git_push {
    struct exchange *exchange;
    struct git_commands reader;
    bool is_read;
    struct timer pulse;
};

/*
 * While the operator decides, a long pack fills the socket, and the client's FIN cannot get
 * through. Only a write shows that it has gone. git passes over interim replies, but libgit2 does
 * not.
 */
static void on_pulse(struct timer *timer)
{
    struct exchange *exchange = CONTAINER_OF(timer, struct git_push, pulse)->exchange;
    if (exchange->state != EXCHANGE_WAITING)
        return;
    timer_set(timer, PULSE);
    if (exchange->client.peer && exchange->client.peer->paused && !exchange->client.paused)
        http_send_head(&exchange->client,
                       &(struct http_head){.status = 100, .length = HTTP_LENGTH_UNKNOWN});
}

/* GIT_SHORT while it waits for more. */
static enum git_step read_commands(struct exchange *exchange, const struct http_head *head)
{
    if (!exchange->push) {
        exchange->push = arena_array(&exchange->arena, 1, sizeof *exchange->push);
        exchange->push->exchange = exchange;
        timer_init(&exchange->push->pulse, exchange->worker->loop, on_pulse);
    }
    if (!hold_start_of_body(exchange, head, 1))
        return GIT_SHORT;
    struct slice body = slice_take(hold_body(exchange), COMMANDS_LIMIT);
    bool is_whole = hold_is_whole(exchange) && body.length == hold_body(exchange).length;
    struct git_command command;
    enum git_step step = GIT_LINE;
    while (step == GIT_LINE)
        step = git_commands_next(&exchange->push->reader, body, is_whole, &command);
    bool waits = step == GIT_SHORT && body.length < COMMANDS_LIMIT &&
                 !hold_start_of_body(exchange, head, body.length + 1);
    return step == GIT_END ? GIT_END : waits ? GIT_SHORT : GIT_BAD;
}

bool git_push_has_ended(const struct exchange *exchange)
{
    if (!exchange->push || !exchange->hold)
        return false;
    /* git closes its side after a pack. Other clients wait for the report first. */
    return (hold_refusal(exchange).refusal && !exchange->push->reader.is_from_git) ||
           git_commands_end_push(&exchange->push->reader, hold_body(exchange));
}

static struct operation operation_of(const struct exchange *exchange, struct git_command command,
                                     bool has_rules)
{
    if (command.kind == GIT_OPTION || command.kind == GIT_DELETE)
        return (struct operation){command.kind == GIT_OPTION ? OPERATION_PUSH_OPTION
                                                             : OPERATION_DELETE,
                                  .name = command.name};
    return (struct operation){OPERATION_PUSH, command.name,
                              .is_own = command.kind == GIT_CREATE ||
                                        (has_rules && git_created_has(exchange, command.name))};
}

/* Gerrit also reads push options from a ref's name, as in refs/for/main%topic=a,submit. */
static bool permits_options_in(struct exchange *exchange, struct slice ref, struct buffer *reason)
{
    struct slice options;
    if (!slice_starts_with(ref, SLICE("refs/for/")) || !slice_cut(ref, '%', &ref, &options))
        return true;
    for (struct operation option = {.kind = OPERATION_PUSH_OPTION};
         slice_next(&options, ',', &option.name);) {
        if (!operation_permits(exchange, option, reason))
            return false;
    }
    return true;
}

static bool judge(struct exchange *exchange, struct http_head *head, bool has_rules)
{
    SCOPED(buffer_free) struct buffer reason = {0};
    struct git_commands reader = {0};
    struct git_command command;
    bool is_permitted = true;
    while (git_commands_next(&reader, hold_body(exchange), false, &command) == GIT_LINE) {
        struct operation operation = operation_of(exchange, command, has_rules);
        if (!has_rules || !is_permitted) {
            operation_note(exchange, operation);
            continue;
        }
        is_permitted = operation_permits(exchange, operation, &reason) &&
                       permits_options_in(exchange, command.name, &reason);
        if (command.kind == GIT_CREATE || command.kind == GIT_DELETE)
            git_created_expect(exchange, head, command);
    }
    if (!is_permitted)
        hold_refuse(exchange, failure_of(REFUSAL_DENIED, buffer_string(&reason)));
    return is_permitted;
}

/*
 * git sends a push with no command ahead of a long one. That is no matter for the operator, but an
 * ask rule lets nothing leave unapproved, so it is answered here.
 */
static bool pass_probe(struct exchange *exchange)
{
    if (!exchange_needs_approval(exchange))
        return true;
    operation_answer(exchange, REFUSAL_NONE, SLICE(RESULT_TYPE), SLICE(""));
    exchange_end(exchange, (struct failure){0});
    return false;
}

static bool refuse_unread(struct exchange *exchange, const char *demand)
{
    return exchange_refuse(exchange, REFUSAL_DENIED,
                           "this host has rules under git, so a push must %s", demand);
}

bool git_push_head(struct exchange *exchange, struct http_head *head, bool is_plain, bool has_rules)
{
    if (has_rules && !is_plain)
        return refuse_unread(exchange, "be a POST to REPOSITORY/git-receive-pack, with no query");
    if (!head->has_body || declares_coding(&head->fields))
        return !has_rules || refuse_unread(exchange, "have a body that is not compressed");
    enum git_step step = read_commands(exchange, head);
    if (step == GIT_SHORT)
        return false;
    if (step == GIT_BAD)
        return !has_rules ||
               refuse_unread(exchange, "start with well-formed commands, of at most 512 KiB");

    struct git_push *push = exchange->push;
    if (is_plain && push->reader.count == 0)
        return pass_probe(exchange);
    push->is_read = exchange->is_body_opaque = is_plain;
    if (!judge(exchange, head, has_rules))
        return false;
    if (push->reader.is_from_git && exchange_needs_approval(exchange))
        timer_set(&push->pulse, PULSE);
    return true;
}

/* git shows no body of an error, but it prints the reason in a report beside each ref. */
void git_push_end(struct exchange *exchange, struct failure *failure)
{
    struct git_push *push = exchange->push;
    if (!push)
        return;
    timer_cancel(&push->pulse);
    if (!push->is_read || chain_has_passed(exchange, PHASE_APPROVE) ||
        (failure->refusal != REFUSAL_DENIED && failure->refusal != REFUSAL_NOT_APPROVED))
        return;
    /* The status 200 means success to a client that wants no report, and stalls one that sends. */
    if (!push->reader.wants_report || !hold_is_whole(exchange))
        return;
    SCOPED(buffer_free) struct buffer reason = {0};
    SCOPED(buffer_free) struct buffer report = {0};
    buffer_printf(&reason, "keyhole: %s: %.*s", refusal_code(failure->refusal),
                  SLICE_PRINT(failure->detail));
    git_report_write_refusal(hold_body(exchange), buffer_slice(&reason), &report);
    operation_answer(exchange, failure->refusal, SLICE(RESULT_TYPE), buffer_slice(&report));
}
