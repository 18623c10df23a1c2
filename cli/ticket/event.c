/* The audit log's line for a ticket that was issued or revoked. */
#include <unistd.h>

#include "cli/ticket/actions.h"
#include "ipc/audit_record.h"
#include "supervisor/audit_file.h"

bool ticket_log_event(const char *log, const char *outcome, const struct ticket *ticket,
                      const char *detail, struct error *error)
{
    struct audit_actor self = audit_actor_of(getuid(), getpid());
    struct buffer line = {0};
    audit_action_write_json(&(struct audit_action){.event = "ticket",
                                                   .sandbox = slice_of(ticket->holder),
                                                   .detail = slice_of(detail),
                                                   .outcome = outcome,
                                                   .by = &self,
                                                   .policy = slice_of(ticket->policy),
                                                   .ticket = slice_of(ticket->id)},
                            &line);
    struct audit_file file = {0};
    bool ok = audit_file_open(&file, log, error);
    for (size_t done = 0; ok && done == 0;)
        ok = audit_file_write(&file, buffer_slice(&line), &done) > 0 ||
             error_system(error, "cannot write the audit log %s", file.path);
    audit_file_close(&file);
    buffer_free(&line);
    return ok;
}
