/* keyhole ticket: its actions, and the two that only print. */
#include <stdio.h>

#include "cli/ticket/actions.h"
#include "cli/ticket/input.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "supervisor/ticket_files.h"

static const char help[] =
    "usage: keyhole ticket issue --policy NAME --name WHO --ttl TIME [--audit FILE]\n"
    "       keyhole ticket revoke ID | - | --name WHO\n"
    "                             [--revocations FILE] [--create] [--audit FILE]\n"
    "       keyhole ticket list [--revocations FILE]\n"
    "       keyhole ticket show           say what the ticket on standard input says\n"
    "       keyhole ticket key            print the public key, for `serve --ticket-key`\n"
    "\n"
    "A ticket is the proxy password for `keyhole serve --tickets`. It names a policy and a\n"
    "holder, and is signed with a key that is made in the state folder on first use.\n"
    "`revoke` takes an id, a ticket on standard input (-), or a holder, and waits until\n"
    "each of your running `keyhole serve` refuses it. That needs no reload.\n"
    "`list` describes the tickets that were issued here, until a week after they expire.\n"
    "\n"
    "  --policy NAME        the policy: its file's name without .yaml\n"
    "  --name WHO           the holder, as the audit log shows it; to revoke, all of its\n"
    "                       tickets so far\n"
    "  --ttl TIME           how long it is valid, such as 90s, 30m, 2h or 7d\n"
    "  --revocations FILE   the revoked tickets (default: revocations in the state folder)\n"
    "  --create             start that list if there is none\n"
    "  --audit FILE         the audit log (default: audit.jsonl in the state folder)\n"
    "\n"
    "examples:\n"
    "  keyhole ticket issue --policy ci --name build-42 --ttl 2h > ticket\n"
    "  keyhole env --policies policies --ticket - < ticket\n"
    "  keyhole ticket list\n"
    "  keyhole ticket show < ticket\n"
    "  keyhole ticket revoke - < ticket\n"
    "  keyhole ticket key > ticket.pub\n";

void ticket_action_check_holder(const struct arguments *arguments, const char *holder)
{
    if (!ticket_name_is_valid(slice_of(holder)))
        arguments_fail(arguments,
                       "--name: \"%s\" cannot name a holder; use up to %d letters, digits and "
                       "- _ . @ + /, with a letter or digit first",
                       holder, TICKET_NAME_LIMIT);
}

static void take_nothing(struct arguments *arguments)
{
    if (arguments_next(arguments))
        arguments_reject(arguments);
    arguments_end(arguments);
}

static int print_key(struct arguments *arguments)
{
    take_nothing(arguments);
    struct error error;
    struct ticket_keys keys = {0};
    SCOPED_STRING state = state_folder(&error);
    bool ok = state && ticket_files_make(state, &error) &&
              ticket_files_read_keys(PATH("%s/" TICKET_KEY_FILE, state), &keys, &error);
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t i = 0; ok && i < keys.count; i++)
        ticket_key_write(&keys.each[i], &text);
    (void)fputs(buffer_string(&text), stdout);
    return command_finish(ok, &error);
}

static void print_ticket(const struct ticket *ticket)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "id       %s\npolicy   %s\nname     %s\nissued   ", ticket->id,
                  ticket->policy, ticket->holder);
    audit_write_time(&text, ticket->issued * 1000);
    buffer_append(&text, SLICE("\nexpires  "));
    audit_write_time(&text, ticket->expires * 1000);
    (void)printf("%s%s\n", buffer_string(&text),
                 ticket->expires * 1000 <= audit_clock() ? " (expired)" : "");
}

static int show(struct arguments *arguments)
{
    take_nothing(arguments);
    struct error error;
    SCOPED(buffer_free) struct buffer text = {0};
    struct ticket ticket;
    bool ok = ticket_read_input(&text, &ticket, &error);
    if (ok)
        print_ticket(&ticket);
    return command_finish(ok, &error);
}

int command_ticket(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(struct arguments *arguments);
    } actions[] = {
        {"issue", ticket_action_issue},
        {"revoke", ticket_action_revoke},
        {"list", ticket_action_list},
        {"show", show},
        {"key", print_key},
    };
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    struct error error;
    ticket_refuse_in_arguments(&arguments);
    if (!confine_memory(&error))
        return command_finish(false, &error);
    struct slice name = slice_of(arguments_operand(&arguments));
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (slice_is(name, actions[i].name))
            return actions[i].run(&arguments);
    }
    arguments_fail(&arguments, "expected issue, revoke, list, show or key");
}
