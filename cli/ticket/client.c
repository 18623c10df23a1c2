#include "cli/ticket/client.h"

#include <stdlib.h>

#include "cli/ticket/input.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/file.h"
#include "supervisor/ticket_files.h"

bool client_ticket_take(struct client_ticket *client, struct arguments *arguments)
{
    const char *source = NULL;
    if (!arguments_value(arguments, "--ticket", &source))
        return false;
    if (strcmp(source, "-") != 0)
        arguments_fail(arguments, "--ticket takes only -, for standard input");
    client->is_demanded = true;
    return true;
}

static bool was_issued_here(struct slice text)
{
    struct error error;
    struct ticket_keys keys = {0};
    char *state = NULL;
    bool is_ours = false;
    if (state_folder_find(&state, &error) && state &&
        ticket_files_read_keys(PATH("%s/" TICKET_KEY_FILE, state), &keys, &error)) {
        for (size_t i = 0; i < keys.count; i++)
            is_ours |= ticket_is_signed_by(text, &keys.each[i]);
    }
    free(state);
    return is_ours;
}

bool client_ticket_read(struct client_ticket *client, const struct policy_options *options,
                        const struct installation *installation, struct error *error)
{
    if (!client->is_demanded && !options->folder && !ticket_is_on_input())
        return true;
    if (!ticket_read_input(&client->text, &client->ticket, error))
        return false;
    if (client->ticket.expires <= audit_clock() / 1000)
        return error_set(error, "the ticket has expired; `keyhole ticket issue` makes another");
    if (!installation->certificate_count && !was_issued_here(buffer_slice(&client->text)))
        report("warning: the ticket was issued elsewhere, so this machine's CA and placeholders "
               "may not be the service's; give --ca-cert and --seed, or have the operator run "
               "`keyhole env`");
    return true;
}

bool client_ticket_load_policy(const struct client_ticket *client,
                               const struct policy_options *options, const uint8_t *seed,
                               struct loaded_policy *loaded, struct error *error)
{
    const char *name = client->ticket.policy;
    if (options->folder)
        return policy_folder_load_one(options->folder, slice_of(name), seed, loaded, error);
    if (!policy_load(options, seed, loaded, error))
        return false;
    if (buffer_length(&client->text) == 0 || slice_is(loaded->policy->name, name))
        return true;
    if (options->file)
        return error_set(error, "the ticket is for the policy %s, and %s is the policy %.*s", name,
                         options->file, SLICE_PRINT(loaded->policy->name));
    report("warning: the placeholders of the ticket's policy, %s, need --policies or -c", name);
    return true;
}
