#include "policy/ticket/revocations.h"

#include <inttypes.h>

static bool add_id(struct revocations *revocations, struct slice id)
{
    if (!ticket_id_is_valid(id))
        return false;
    table_put(&revocations->ids, arena_copy(&revocations->arena, id), revocations);
    return true;
}

static bool add_holder(struct revocations *revocations, struct slice text)
{
    struct slice holder;
    uint64_t time = 0;
    slice_cut(text, ' ', &holder, &text);
    if (!ticket_name_is_valid(holder) || !slice_to_number(text, TICKET_LAST_TIME, &time))
        return false;
    uint64_t *until = table_get(&revocations->holders, holder);
    if (!until) {
        until = arena_array(&revocations->arena, 1, sizeof *until);
        table_put(&revocations->holders, arena_copy(&revocations->arena, holder), until);
    }
    *until = time > *until ? time : *until;
    return true;
}

static bool add_entry(struct revocations *revocations, struct slice line)
{
    struct slice kind;
    slice_cut(line, ' ', &kind, &line);
    if (slice_is(kind, "id"))
        return add_id(revocations, line);
    return slice_is(kind, "name") && add_holder(revocations, line);
}

/* No error quotes a line: somebody may have pasted a ticket there. */
bool revocations_parse(struct slice text, struct revocations *revocations, struct error *error)
{
    struct slice rest = text;
    struct slice line;
    size_t number = 0;
    if (!ticket_next_line(&rest, &line, &number) || !slice_is(line, "keyhole-revocations 1"))
        return error_set(error, "it does not start with \"keyhole-revocations 1\", so it is "
                                "damaged or from a newer keyhole");
    while (ticket_next_line(&rest, &line, &number)) {
        if (slice_is(line, "end")) {
            revocations->end = (size_t)(line.data - text.data);
            return !ticket_next_line(&rest, &line, &number) ||
                   error_set(error, "line %zu comes after \"end\"; move it up", number);
        }
        if (!add_entry(revocations, line))
            return error_set(error, "line %zu is not \"id ID\", \"name WHO TIME\" or \"end\"",
                             number);
    }
    return error_set(error, "its last line is not \"end\", so it may have been cut short");
}

void revocations_free(struct revocations *revocations)
{
    table_free(&revocations->ids);
    table_free(&revocations->holders);
    arena_free(&revocations->arena);
}

bool revocations_cover(const struct revocations *revocations, const struct ticket *ticket)
{
    const uint64_t *until = table_get(&revocations->holders, slice_of(ticket->holder));
    return (until && ticket->issued <= *until) ||
           table_get(&revocations->ids, slice_of(ticket->id));
}

void revocations_write_id(const char *id, struct buffer *text)
{
    buffer_printf(text, "id %s\n", id);
}

void revocations_write_holder(const char *holder, uint64_t until, struct buffer *text)
{
    buffer_printf(text, "name %s %" PRIu64 "\n", holder, until);
}
