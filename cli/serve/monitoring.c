#include "cli/serve/monitoring.h"

#include <signal.h>

#include "config/node.h"
#include "lib/base/file.h"
#include "lib/net/reserved_port.h"

/* As in a policy, except that it may be zero. */
static bool read_delay(struct slice text, uint32_t *milliseconds, struct error *error)
{
    *milliseconds = 0;
    return slice_is(text, "0") || slice_is(text, "0s") ||
           node_read_duration(milliseconds, &(struct node){.kind = NODE_TEXT, .text = text}, error);
}

bool monitoring_take(struct monitoring *monitoring, struct arguments *arguments)
{
    const char *value = NULL;
    struct error error;
    if (arguments_value(arguments, "--metrics", &value)) {
        if (monitoring->endpoint.port)
            arguments_fail(arguments, "--metrics is given twice");
        if (!endpoint_parse(slice_of(value), 0, &monitoring->endpoint, &error))
            arguments_fail(arguments, "--metrics: %s", error.message);
    } else if (arguments_value(arguments, "--drain-delay", &value)) {
        if (!read_delay(slice_of(value), &monitoring->drain_delay, &error))
            arguments_fail(arguments, "--drain-delay: \"%s\" is not a duration such as 5s or 500ms",
                           value);
    }
    return value != NULL;
}

static const char *why_unready(struct monitor_server *server)
{
    const struct monitoring *monitoring = CONTAINER_OF(server, struct monitoring, server);
    if (monitoring->supervisor)
        return supervisor_why_unready(monitoring->supervisor);
    return monitoring->is_withdrawn ? "draining" : "starting";
}

/* Counted as it changes, since scrapes continue after the supervisor has freed its queue. */
static void on_approval(struct approvals_watch *watch, const struct approval *arrived)
{
    metrics_count(CONTAINER_OF(watch, struct monitoring, approvals)->server.metrics,
                  arrived ? METRICS_APPROVAL_ARRIVED : METRICS_APPROVAL_LEFT);
}

static void on_delay_over(struct timer *timer)
{
    loop_stop(CONTAINER_OF(timer, struct monitoring, delay)->server.loop);
}

bool monitoring_open(struct monitoring *monitoring, struct loop *loop,
                     struct supervisor_options *options, struct error *error)
{
    monitoring->server = (struct monitor_server){.loop = loop, .why_unready = why_unready};
    monitoring->mark = -1;
    timer_init(&monitoring->delay, loop, on_delay_over);
    if (!monitoring->endpoint.port)
        return true;
    monitoring->server.metrics = metrics_new(error);
    int listener = monitoring->server.metrics
                       ? reserved_port_listen(&monitoring->endpoint, &monitoring->mark, error)
                       : -1;
    if (listener < 0)
        return error_wrap(error, "--metrics");
    monitor_server_start(&monitoring->server, listener);
    options->metrics = monitoring->server.metrics;
    return true;
}

void monitoring_close(struct monitoring *monitoring)
{
    timer_cancel(&monitoring->delay);
    monitor_server_stop(&monitoring->server);
    if (monitoring->server.metrics)
        descriptor_close(&monitoring->mark);
    metrics_free(monitoring->server.metrics);
}

void monitoring_begin(struct monitoring *monitoring, struct supervisor *supervisor)
{
    monitoring->approvals.changed = on_approval;
    approvals_watch(supervisor_approvals(supervisor), &monitoring->approvals);
    if (!monitoring->is_withdrawn)
        monitoring->supervisor = supervisor;
}

void monitoring_withdraw(struct monitoring *monitoring, int signal_number)
{
    bool delays = monitoring->supervisor && signal_number == SIGTERM && monitoring->drain_delay;
    if (delays)
        supervisor_withdraw(monitoring->supervisor);
    monitoring->supervisor = NULL;
    monitoring->is_withdrawn = true;
    if (delays) {
        report("no longer ready; serving for another %u ms, or until a second signal",
               monitoring->drain_delay);
        timer_set(&monitoring->delay, monitoring->drain_delay);
    } else {
        timer_cancel(&monitoring->delay);
        loop_stop(monitoring->server.loop);
    }
}
