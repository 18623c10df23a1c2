#include "cli/serve/announcer.h"

#include "policy/ticket/ticket.h"

enum {
    QUIET = 5 * 1000, /* milliseconds between lines: an agent can ask and withdraw without end */
    METHOD_WIDTH = 16,
    URL_WIDTH = 200,
};

static void on_change(struct approvals_watch *watch, const struct approval *approval,
                      enum approval_change change)
{
    struct announcer *announcer = CONTAINER_OF(watch, struct announcer, watch);
    if (change != APPROVAL_ARRIVED || clock_now() < announcer->quiet_until)
        return;
    announcer->quiet_until = clock_now() + QUIET;

    /* The output may be kept as a log, and a query may hold a credential. */
    const struct approval_request *request = &approval->request;
    size_t shown = size_min(slice_find(ticket_cut_off(request->url), '?'), URL_WIDTH);
    report("waiting for `keyhole approve`: %.*s %.*s%s",
           SLICE_PRINT(slice_take(request->method, METHOD_WIDTH)),
           SLICE_PRINT(slice_take(request->url, shown)), shown < request->url.length ? "..." : "");
}

void announcer_start(struct announcer *announcer, struct approvals *approvals)
{
    announcer->watch.changed = on_change;
    approvals_watch(approvals, &announcer->watch);
}
