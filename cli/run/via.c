#include "cli/run/via.h"

#include <unistd.h>

#include "config/service.h"
#include "policy/ticket/ticket.h"
#include "sandbox/files/client_files.h"
#include "supervisor/executables.h"

bool via_take(struct via *via, struct arguments *arguments)
{
    return arguments_once(arguments, "--via", &via->url, "") ||
           arguments_once(arguments, "--ticket", &via->ticket_path, "");
}

static bool parse_url(struct slice url, struct destination *address)
{
    struct slice authority = slice_drop(url, strlen("https://"));
    authority.length -= slice_ends_with(authority, SLICE("/"));
    return slice_starts_with(url, SLICE("https://")) &&
           destination_parse(SCHEME_HTTPS, authority, address) == REFUSAL_NONE;
}

/* Neither value is quoted before it is known to hold no ticket. */
void via_check_flags(struct via *via, struct policy_options *options,
                     const struct arguments *arguments)
{
    if (!via->url && !via->ticket_path)
        return;
    if (!via->url || !via->ticket_path)
        arguments_fail(arguments, "--via and --ticket go together");
    if (ticket_cut_off(slice_of(via->ticket_path)).length < strlen(via->ticket_path))
        arguments_fail(arguments, "other processes can read arguments, so --ticket takes the name "
                                  "of a file that holds the ticket");
    if (!parse_url(slice_of(via->url), &via->service.address))
        arguments_fail(arguments, "--via takes https://HOST:PORT, with no login or path; the "
                                  "service needs --tls-cert");
    if (options->is_learning)
        arguments_fail(arguments, "--learn does not go with --via, whose service has the policy");

    SCOPED_STRING here = getcwd(NULL, 0);
    via->service.ticket_file = via->ticket_path[0] == '/' || !here
                                   ? via->ticket_path
                                   : arena_format(&via->arena, "%s/%s", here, via->ticket_path);
    options->service = &via->service;
    executables_choose_via();
}

bool via_complete_policy(struct via *via, struct loaded_policy *loaded, struct error *error)
{
    SCOPED(buffer_free) struct buffer roots = {0};
    SCOPED(buffer_free) struct buffer settings = {0};
    if (!via->url)
        return true;
    if (!policy_read_ca_file(loaded->policy, &roots, error))
        return false;
    if (!via_fetch(&via->service, buffer_slice(&roots), &settings, error))
        return error_wrap(error, "--via %s", via->url);
    via->service.settings = arena_copy(&via->arena, buffer_slice(&settings));
    policy_free(loaded->policy);
    loaded->policy = policy_parse(&loaded->source, error);
    return loaded->policy != NULL;
}

bool via_check_files(const struct via *via, const struct policy *policy, const struct view *view,
                     struct error *error)
{
    for (size_t i = 0; via->url && i < policy->file_count; i++) {
        const struct variable *file = &policy->files[i];
        if (client_file_is_for_system(file) && view_find_writer(view, file->name.data))
            return error_set(error,
                             "--via: the service sends the file %s, which would be in a folder "
                             "that is shared writable",
                             file->name.data);
    }
    return true;
}

void via_add_authority(const struct via *via, struct buffer *pem)
{
    if (!via->url)
        return;
    struct buffer both = {0};
    buffer_append(&both, service_settings_authority(via->service.settings));
    buffer_append(&both, buffer_slice(pem));
    buffer_free(pem);
    *pem = both;
}

char *via_explain(const struct via *via, const struct audit_record *record)
{
    if (!via->url)
        return NULL;
    switch (record->refusal) {
    case REFUSAL_TICKET_REQUIRED:
        return format_string("%s refused the ticket, which has expired or been revoked", via->url);
    case REFUSAL_NOT_ALLOWED:
        return format_string(
            "the policy of %s must allow it, and only its operator can change that", via->url);
    case REFUSAL_CONNECT_FAILED:
        return format_string("%s could not be reached over verified TLS, or made no connection; "
                             "nothing is sent any other way",
                             via->url);
    default:
        return NULL;
    }
}

void via_free(struct via *via)
{
    arena_free(&via->arena);
}
