#include "cli/run/learn.h"

#include <stdio.h>

void learn_announce(void)
{
    report("LEARNING: this command can reach EVERY PUBLIC HOST over HTTP and HTTPS, and send it "
           "whatever it can read.");
    report("Only the policy's deny, ask and limits hold it back. Secrets go nowhere new.");
}

void learn_add_record(struct proposal *proposal, const struct audit_record *record)
{
    if (!record->learned || record->is_early || (record->refusal && !record->bytes_down))
        return;
    proposal_add(proposal, &(struct observation){
                               .method = record->method,
                               .scheme = record->scheme,
                               .host = record->host,
                               .port = record->port,
                               .path = record->path,
                               .has_body = record->has_body,
                               .is_websocket = record->is_websocket,
                           });
}

void learn_conclude(struct proposal *proposal)
{
    struct buffer yaml = {0};
    proposal_write(proposal, &yaml);
    report("LEARNING was on: the command could reach every public host.");
    if (buffer_length(&yaml)) {
        report("It used these beyond the policy. Read them, and add those that you want to it:");
        (void)fprintf(stderr, "\n%s", buffer_string(&yaml));
    } else {
        report("No request beyond the policy was answered, so there are no rules to add.");
    }
    buffer_free(&yaml);
}
