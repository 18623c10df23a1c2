/* keyhole ticket list, and the record of issued tickets that it reads (docs/formats.md). */
#include <inttypes.h>
#include <unistd.h>

#include "cli/ticket/actions.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/file.h"
#include "supervisor/ticket_files.h"

#define RECORD_FILE "tickets"
#define RECORD_LABEL "keyhole-tickets 1\n"
#define RECORD_SIZE_LIMIT ((size_t)64 << 20)
#define KEPT_AFTER_EXPIRY UINT64_C(604800000) /* seven days, in milliseconds */
#define ROW "%-16s  %-*s  %-*s  %-27s  %s\n"

enum {
    LINE_LIMIT = 256,
};

static bool take_time(struct slice *line, uint64_t *time)
{
    struct slice field;
    return slice_cut(*line, ' ', &field, line) && slice_to_number(field, TICKET_LAST_TIME, time);
}

static bool parse_line(struct slice line, struct ticket *ticket)
{
    struct slice id;
    struct slice policy;
    struct slice holder;
    return slice_cut(line, ' ', &id, &line) && take_time(&line, &ticket->issued) &&
           take_time(&line, &ticket->expires) && slice_cut(line, ' ', &policy, &holder) &&
           ticket_id_is_valid(id) && ticket_name_is_valid(policy) && ticket_name_is_valid(holder) &&
           slice_to_string(id, ticket->id, sizeof ticket->id) &&
           slice_to_string(policy, ticket->policy, sizeof ticket->policy) &&
           slice_to_string(holder, ticket->holder, sizeof ticket->holder);
}

/* Adds the lines of the tickets that are still kept, each of which parse_line() takes. */
static bool read_record(const char *path, struct buffer *lines, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (ticket_file_is_absent(path))
        return true;
    if (!file_read_regular(path, RECORD_SIZE_LIMIT, &text, error))
        return false;
    bool ok = slice_starts_with(buffer_slice(&text), SLICE(RECORD_LABEL));
    struct slice rest = slice_drop(buffer_slice(&text), strlen(RECORD_LABEL));
    uint64_t now = audit_clock() / 1000;
    for (struct slice line; ok && slice_next(&rest, '\n', &line);) {
        struct ticket ticket;
        ok = parse_line(line, &ticket);
        if (ok && ticket.expires + KEPT_AFTER_EXPIRY > now)
            buffer_printf(lines, "%.*s\n", SLICE_PRINT(line));
    }
    return ok || error_set(error, "%s is damaged or from a newer keyhole; move it away", path);
}

bool ticket_record(const char *state, const struct ticket *ticket, struct error *error)
{
    struct path path = path_format("%s/" RECORD_FILE, state);
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED_DESCRIPTOR lock = ticket_files_lock(state, error);
    buffer_append(&text, SLICE(RECORD_LABEL));
    if (lock < 0 || !read_record(path.text, &text, error))
        return false;
    if (buffer_length(&text) + LINE_LIMIT > RECORD_SIZE_LIMIT)
        return error_set(error, "%s is full; move it away", path.text);
    buffer_printf(&text, "%s %" PRIu64 " %" PRIu64 " %s %s\n", ticket->id, ticket->issued,
                  ticket->expires, ticket->policy, ticket->holder);
    return file_replace(path.text, buffer_slice(&text), 0600, error);
}

static bool next_ticket(struct slice *lines, struct ticket *ticket)
{
    struct slice line;
    return slice_next(lines, '\n', &line) && parse_line(line, ticket);
}

static int widen(int width, const char *text)
{
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

static void write_table(struct slice lines, const struct revocations *revocations,
                        struct buffer *table)
{
    struct ticket ticket;
    int holder = widen(0, "NAME");
    int policy = widen(0, "POLICY");
    for (struct slice rest = lines; next_ticket(&rest, &ticket);) {
        holder = widen(holder, ticket.holder);
        policy = widen(policy, ticket.policy);
    }
    buffer_printf(table, ROW, "ID", holder, "NAME", policy, "POLICY", "EXPIRES", "STATE");
    while (next_ticket(&lines, &ticket)) {
        SCOPED(buffer_free) struct buffer expiry = {0};
        audit_write_time(&expiry, ticket.expires * 1000);
        const char *state = ticket.expires <= audit_clock() / 1000 ? "expired" : "valid";
        buffer_printf(table, ROW, ticket.id, holder, ticket.holder, policy, ticket.policy,
                      buffer_string(&expiry),
                      revocations_cover(revocations, &ticket) ? "revoked" : state);
    }
}

static bool read_revocations(const char *path, struct revocations *revocations, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    return ticket_files_read_list(path, &text, error) &&
           (revocations_parse(buffer_slice(&text), revocations, error) ||
            error_wrap(error, "%s", path));
}

static bool list(const char *revocations_path, struct error *error)
{
    SCOPED_STRING state = NULL;
    SCOPED(buffer_free) struct buffer lines = {0};
    SCOPED(buffer_free) struct buffer table = {0};
    SCOPED(revocations_free) struct revocations revocations = {0};
    if (!state_folder_find(&state, error) ||
        (state && !read_record(PATH("%s/" RECORD_FILE, state), &lines, error)))
        return false;
    SCOPED_STRING own = state ? format_string("%s/" REVOCATIONS_FILE, state) : NULL;
    if (buffer_length(&lines) &&
        !read_revocations(revocations_path ? revocations_path : own, &revocations, error))
        return false;
    write_table(buffer_slice(&lines), &revocations, &table);
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&table), error);
}

int ticket_action_list(struct arguments *arguments)
{
    const char *revocations = NULL;
    while (arguments_next(arguments)) {
        if (!arguments_once(arguments, "--revocations", &revocations, ""))
            arguments_reject(arguments);
    }
    arguments_end(arguments);
    struct error error;
    return command_finish(list(revocations, &error), &error);
}
