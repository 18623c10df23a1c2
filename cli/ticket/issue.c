/* keyhole ticket issue: the one reader of the signing key. */
#include <unistd.h>

#include "cli/policy_options.h"
#include "cli/ticket/actions.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/file.h"
#include "supervisor/ticket_files.h"

#define DAY UINT64_C(86400000) /* milliseconds */
#define LONGEST_DAYS 366

static bool parse_lifetime(struct slice text, uint64_t *milliseconds)
{
    static const struct {
        char suffix;
        uint64_t milliseconds;
    } units[] = {{'s', 1000}, {'m', DAY / 24 / 60}, {'h', DAY / 24}, {'d', DAY}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        uint64_t count = 0;
        if (slice_ends_with(text, slice_bytes(&units[i].suffix, 1)) &&
            slice_to_number(slice_take(text, text.length - 1),
                            LONGEST_DAYS * DAY / units[i].milliseconds, &count)) {
            *milliseconds = count * units[i].milliseconds;
            return count > 0;
        }
    }
    return false;
}

static void set_names(const struct arguments *arguments, const char *policy, const char *holder,
                      struct ticket *ticket)
{
    struct error error;
    if (!policy_check_name(slice_of(policy), &error))
        arguments_fail(arguments, "--policy: %s", error.message);
    if (slice_ends_with(slice_of(policy), SLICE(".yaml")))
        arguments_fail(arguments, "--policy takes the policy's name, without .yaml");
    ticket_action_check_holder(arguments, holder);
    if (strlen(policy) + strlen(holder) > TICKET_NAMES_LIMIT)
        arguments_fail(arguments, "--policy and --name may have %d characters between them",
                       TICKET_NAMES_LIMIT);
    REQUIRE(slice_to_string(slice_of(policy), ticket->policy, sizeof ticket->policy) &&
            slice_to_string(slice_of(holder), ticket->holder, sizeof ticket->holder));
}

static void read_flags(struct arguments *arguments, struct ticket *ticket, const char **log)
{
    const char *policy = NULL;
    const char *holder = NULL;
    const char *ttl = NULL;
    while (arguments_next(arguments)) {
        if (!arguments_value(arguments, "--policy", &policy) &&
            !arguments_value(arguments, "--name", &holder) &&
            !arguments_value(arguments, "--ttl", &ttl) &&
            !arguments_value(arguments, "--audit", log))
            arguments_reject(arguments);
    }
    arguments_end(arguments);
    if (!policy || !holder || !ttl)
        arguments_fail(arguments, "issue needs --policy NAME, --name WHO and --ttl TIME");
    set_names(arguments, policy, holder, ticket);

    uint64_t lifetime = 0;
    if (!parse_lifetime(slice_of(ttl), &lifetime))
        arguments_fail(arguments, "--ttl: \"%s\" is not a time from 1s to %dd, such as 30m or 2h",
                       ttl, LONGEST_DAYS);
    ticket->issued = audit_clock() / 1000;
    ticket->expires = ticket->issued + lifetime;
}

static bool sign_and_record(const struct ticket *ticket, struct buffer *text, struct error *error)
{
    struct ticket_secret_key secret;
    SCOPED_STRING state = state_folder(error);
    bool ok = state && ticket_files_make(state, error) &&
              ticket_files_read_secret_key(state, &secret, error);
    if (ok)
        ticket_sign(ticket, &secret, text);
    sodium_memzero(&secret, sizeof secret);
    if (ok && !state_is_writable(state)) {
        report("warning: %s is read-only, so `ticket list` will not show this ticket", state);
        return true;
    }
    return ok && ticket_record(state, ticket, error);
}

int ticket_action_issue(struct arguments *arguments)
{
    struct ticket ticket = {0};
    const char *log = NULL;
    read_flags(arguments, &ticket, &log);
    ticket_choose_id(&ticket);

    struct error error;
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer detail = {0};
    buffer_printf(&detail, "%s for policy %s, until ", ticket.id, ticket.policy);
    audit_write_time(&detail, ticket.expires * 1000);
    /* No ticket exists that the log does not know of. */
    bool ok = sign_and_record(&ticket, &text, &error) &&
              ticket_log_event(log, "issued", &ticket, buffer_string(&detail), &error);
    buffer_put_u8(&text, '\n');
    ok = ok && descriptor_write_all(STDOUT_FILENO, buffer_slice(&text), &error);
    return command_finish(ok, &error);
}
