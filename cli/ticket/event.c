/* The audit log's line for a ticket that was issued or revoked. */
#include <unistd.h>

#include "cli/ticket/actions.h"
#include "ipc/audit_record.h"
#include "lib/base/memory.h"
#include "supervisor/audit_file.h"

bool ticket_log_event(const char *log, const char *outcome, const struct ticket *ticket,
                      const char *detail, struct error *error)
{
    struct audit_actor self = audit_actor_of(getuid(), getpid());
    SCOPED(buffer_free) struct buffer line = {0};
    audit_action_write_json(&(struct audit_action){.event = "ticket",
                                                   .sandbox = slice_of(ticket->holder),
                                                   .detail = slice_of(detail),
                                                   .outcome = outcome,
                                                   .by = &self,
                                                   .policy = slice_of(ticket->policy),
                                                   .ticket = slice_of(ticket->id)},
                            &line);
    SCOPED(audit_file_close) struct audit_file file = {0};
    if (!audit_file_open(&file, log, error))
        return false;
    for (size_t done = 0; done == 0;) {
        if (audit_file_write(&file, buffer_slice(&line), &done) <= 0)
            return error_system(error, "cannot write the audit log %s", file.path);
    }
    return true;
}
