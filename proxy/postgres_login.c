#include "proxy/postgres_login.h"

#include "ipc/control.h"
#include "lib/base/encoding.h"
#include "policy/postgres_message.h"
#include "policy/session_target.h"
#include "proxy/exchange.h"
#include "proxy/password.h"
#include "worker/tenant.h"

static enum postgres_login_result refuse(struct worker *worker, struct stream *client,
                                         const struct route *route, struct failure failure)
{
    proxy_record_refusal(worker, route, failure.refusal);
    postgres_write_refusal(stream_output(client), failure);
    return POSTGRES_LOGIN_FINISHED;
}

/* If the secret has no such login, any of its targets will do: the session then says why not. */
static const struct session_target *find_target(const struct policy *policy,
                                                const struct postgres_startup *startup,
                                                struct slice placeholder)
{
    const struct session_target *found = NULL;
    for (const struct session_target *each = policy->targets; each; each = each->next) {
        if (each->protocol != SESSION_POSTGRES ||
            !slice_equal(policy->secrets[each->secret].placeholder, placeholder))
            continue;
        if (slice_equal(each->user, startup->user) &&
            slice_equal(each->database, startup->database))
            return each;
        found = each;
    }
    return found;
}

static enum postgres_login_result take_password(struct worker *worker, struct stream *client,
                                                struct route *route,
                                                const struct postgres_startup *startup,
                                                struct slice input)
{
    struct postgres_message message;
    struct slice placeholder;
    struct slice ticket;
    enum postgres_result result = postgres_read(input, false, &message);
    if (result == POSTGRES_INCOMPLETE)
        return POSTGRES_LOGIN_INCOMPLETE;
    if (result == POSTGRES_INVALID || !postgres_read_password(&message, &placeholder, &ticket))
        return refuse(worker, client, route, failure_of(REFUSAL_MALFORMED, "it sent no password"));
    if (password_is_needed(worker, route) && !password_admit_socks(worker, route, ticket)) {
        postgres_write_refusal(stream_output(client),
                               failure_of(REFUSAL_TICKET_REQUIRED,
                                          "the password holds no good ticket; get a new one, and "
                                          "use the URL that `keyhole env` prints for it"));
        return POSTGRES_LOGIN_FINISHED;
    }
    const struct session_target *target =
        find_target(tenant_policy_context(worker, route->tenant)->policy, startup, placeholder);
    if (!target)
        return refuse(worker, client, route,
                      failure_of(REFUSAL_FOREIGN_CREDENTIAL,
                                 "the password must be a placeholder; use the URL that `keyhole "
                                 "env` prints"));
    route_fix(route, &target->destination);
    return POSTGRES_LOGIN_ROUTED;
}

enum postgres_login_result postgres_login_advance(struct worker *worker, struct stream *client,
                                                  struct route *route, bool *has_asked)
{
    struct slice input = buffer_slice(&client->input);
    struct postgres_message first;
    struct postgres_startup startup;
    enum postgres_result result = postgres_read(input, true, &first);
    if (result == POSTGRES_INCOMPLETE)
        return POSTGRES_LOGIN_INCOMPLETE;
    struct failure failure = result == POSTGRES_INVALID
                                 ? failure_of(REFUSAL_MALFORMED, NULL)
                                 : postgres_read_startup(first.body, &startup);
    if (failure.refusal)
        return refuse(worker, client, route, failure);

    SCOPED(buffer_free) struct buffer text = {0};
    if (startup.code == POSTGRES_CANCEL_REQUEST) {
        encode_hex(&text, slice_take(startup.rest, POSTGRES_KEY_SIZE + 1));
        control_tell(CONTROL_CANCEL, 0, buffer_string(&text));
        return POSTGRES_LOGIN_FINISHED;
    }
    if (startup.code == POSTGRES_TLS_REQUEST || startup.code == POSTGRES_GSS_REQUEST) {
        /* A client waits for this answer before it sends more. */
        if (input.length > first.whole.length || stream_is_congested(client))
            return refuse(worker, client, route, failure_of(REFUSAL_MALFORMED, NULL));
        buffer_consume(&client->input, input.length);
        buffer_put_u8(stream_output(client), 'N');
        return POSTGRES_LOGIN_INCOMPLETE;
    }
    if (!*has_asked) {
        postgres_write_startup(&startup, &text, stream_output(client));
        postgres_write_code(stream_output(client), 'R', POSTGRES_AUTH_PASSWORD, SLICE(""));
    }
    *has_asked = true;
    return take_password(worker, client, route, &startup, slice_drop(input, first.whole.length));
}
