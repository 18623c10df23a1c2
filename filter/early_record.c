#include "filter/early_record.h"

#include "filter/exchange.h"

enum {
    AGE = 5000,           /* both in milliseconds */
    LEAST_INTERVAL = 100, /* between two walks of the list */
};

/* The list is in order of age. With nothing left to wait for, the timer stays off. */
static void on_due(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, early_records_due);
    uint64_t now = clock_now();
    LIST_EACH (link, &worker->exchanges) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        if (exchange->delegated || exchange->has_early_record)
            continue;
        uint64_t due = exchange->started / 1000 + AGE + 1;
        if (due > now) {
            timer_set(timer, size_max(due - now, LEAST_INTERVAL));
            return;
        }
        exchange->has_early_record = true;
        exchange_write_early_record(exchange);
    }
}

void early_records_init(struct worker *worker)
{
    timer_init(&worker->early_records_due, worker->loop, on_due);
}

void early_records_expect(struct worker *worker)
{
    if (!worker->early_records_due.deadline)
        timer_set(&worker->early_records_due, AGE);
}
