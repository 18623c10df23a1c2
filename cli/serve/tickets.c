#include "cli/serve/tickets.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/state.h"
#include "lib/base/memory.h"
#include "supervisor/ticket_files.h"

bool tickets_take(struct tickets *tickets, struct arguments *arguments)
{
    const char *path = NULL;
    if (arguments_value(arguments, "--ticket-key", &path)) {
        if (tickets->key_file_count == TICKET_KEY_LIMIT)
            arguments_fail(arguments, "--ticket-key may be given %d times", TICKET_KEY_LIMIT);
        tickets->key_files[tickets->key_file_count++] = path;
    }
    return path ||
           arguments_once(arguments, "--revocations", &tickets->revocations, "; name one list") ||
           arguments_switch(arguments, "--tickets", &tickets->are_required);
}

void tickets_check(const struct tickets *tickets, const struct arguments *arguments)
{
    if (!tickets->are_required && (tickets->key_file_count || tickets->revocations))
        arguments_fail(arguments, "--ticket-key and --revocations need --tickets");
}

/* Not realpath: a link may lead elsewhere at the next reload. */
static char *make_absolute(const char *path, struct error *error)
{
    if (path[0] == '/')
        return copy_string(path);
    SCOPED_STRING folder = getcwd(NULL, 0);
    if (!folder)
        error_format_system(error, "cannot find the working folder");
    return folder ? format_string("%s/%s", folder, path) : NULL;
}

static bool use_state_folder(struct tickets *tickets, struct error *error)
{
    SCOPED_STRING state = NULL;
    if (!state_folder_find(&state, error))
        return false;
    if (!state && tickets->key_file_count)
        return error_set(error, "--tickets needs --revocations where there is no state folder");
    if (!state && !(state = state_folder(error)))
        return error_wrap(error, "--tickets needs --ticket-key, or a state folder");
    char *key_file = tickets->own_key_file = format_string("%s/" TICKET_KEY_FILE, state);
    bool ok = tickets->key_file_count || ticket_files_make(state, error);
    if (!tickets->key_file_count)
        tickets->key_files[tickets->key_file_count++] = key_file;
    if (!tickets->revocations)
        tickets->own_revocations = format_string("%s/" REVOCATIONS_FILE, state);
    return ok;
}

bool tickets_open(struct tickets *tickets, struct error *error)
{
    if (!tickets->are_required)
        return true;
    if ((!tickets->key_file_count || !tickets->revocations) && !use_state_folder(tickets, error))
        return false;
    if (tickets->revocations)
        tickets->own_revocations = make_absolute(tickets->revocations, error);
    tickets->revocations = tickets->own_revocations;
    return tickets->revocations != NULL;
}

void tickets_close(struct tickets *tickets)
{
    free(tickets->own_key_file);
    free(tickets->own_revocations);
}
