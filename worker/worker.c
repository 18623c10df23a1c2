#include "worker/worker.h"

#include <errno.h>
#include <semaphore.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "worker/child_process.h"

enum {
    RECORD_DELAY = 10, /* milliseconds for which records are gathered into one write */
    RECORD_BATCH = 64 * 1024,
    AUDIT_BACKLOG_FAILING = 8 * 1024 * 1024,
    AUDIT_BACKLOG_LIMIT = 2 * AUDIT_BACKLOG_FAILING,
    /* With tenants, refusals alone must never bring the backlog to where requests fail. */
    AUDIT_BACKLOG_RATIONED = AUDIT_BACKLOG_FAILING / 4,
    AUDIT_BACKLOG_RESERVED = AUDIT_BACKLOG_FAILING / 4 * 3,
    RATION_INTERVAL = 10, /* milliseconds in which a policy earns one more record */
    RATION_BURST = 128,
    DRAIN_INTERVAL = 5,
    READ_BATCH = 64, /* sockets whose data is still in the processor's cache when it is written */
};

static void put_record(struct worker *worker, const struct audit_record *record)
{
    size_t begun = buffer_begin_string(&worker->records);
    audit_record_encode(record, &worker->records);
    buffer_end_string(&worker->records, begun);
}

/* Waits for the backlog to shrink, or the reports themselves could grow it without end. */
static void report_losses(struct worker *worker)
{
    if (stream_backlog(worker->audit) > AUDIT_BACKLOG_FAILING && !worker->draining) {
        timer_set(&worker->records_due, RECORD_DELAY);
        return;
    }
    put_record(worker, &(struct audit_record){.sandbox = slice_of(worker->process->sandbox),
                                              .lost = worker->lost_records});
    worker->lost_records = 0;
}

static void send_records(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, records_due);
    timer_cancel(timer);
    if (worker->lost_records)
        report_losses(worker);
    stream_write(worker->audit, buffer_slice(&worker->records));
    buffer_free(&worker->records);
}

static bool has_room_for_refusal(const struct worker *worker, struct slice policy)
{
    size_t backlog = stream_backlog(worker->audit);
    if (!worker->process->tenant_connections || backlog <= AUDIT_BACKLOG_RATIONED)
        return backlog <= AUDIT_BACKLOG_LIMIT;
    struct policy_context *policy_context = policy_context_named(worker, policy);
    if (!policy_context)
        policy_context = worker->policy_context;
    return backlog <= AUDIT_BACKLOG_RESERVED &&
           token_bucket_take(&policy_context->refusals, 1, RATION_BURST, RATION_INTERVAL,
                             clock_now());
}

void worker_record(struct worker *worker, const struct audit_record *record)
{
    /* Refusals can be provoked without end. Allowed exchanges cannot, so none of theirs is lost. */
    if (!record->allowed && !has_room_for_refusal(worker, record->policy)) {
        if (worker->lost_records++ == 0)
            timer_set(&worker->records_due, RECORD_DELAY);
        return;
    }
    if (buffer_length(&worker->records) == 0) {
        timer_set(&worker->records_due, RECORD_DELAY);
        buffer_reserve(&worker->records, RECORD_BATCH + RECORD_BATCH / 8);
    }
    put_record(worker, record);
    if (buffer_length(&worker->records) > RECORD_BATCH)
        send_records(&worker->records_due);
}

bool worker_audit_is_failing(const struct worker *worker)
{
    return atomic_load_explicit(&worker->process->audit_is_failing, memory_order_relaxed) ||
           worker->audit->write_failed || stream_backlog(worker->audit) > AUDIT_BACKLOG_FAILING;
}

static void drop_wire(void *context, const char *breach)
{
    struct worker *worker = context;
    struct wire *wire = worker->wire;
    worker->wire = NULL;
    wire_free(wire);
    if (breach)
        control_tell(CONTROL_BREACH, CHILD_PROXY, breach);
}

void worker_attach_wire(struct worker *worker, int descriptor, uint64_t first_id)
{
    const struct child_process_type *type = worker->process->type;
    drop_wire(worker, NULL);
    worker->next_wire_id = first_id;
    /* So that the socket takes a download's whole window at once. Any size works. */
    int room = WIRE_WINDOW;
    (void)setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    worker->wire =
        wire_new(worker->loop, descriptor, (struct wire_owner){worker, type->accept, drop_wire});
}

static struct open_exchange *open_exchange_of(struct link *link)
{
    return CONTAINER_OF(link, struct open_exchange, link);
}

void worker_review_exchanges(struct worker *worker)
{
    /* Ending one exchange may end others, so the list is not walked in place. */
    struct list unseen = {0};
    for (struct link *link = NULL; (link = list_shift(&worker->exchanges));)
        list_append(&unseen, link);
    for (struct link *link = NULL; (link = list_shift(&unseen));) {
        list_append(&worker->exchanges, link);
        open_exchange_of(link)->review(open_exchange_of(link));
    }
}

static void check_drained(struct timer *timer)
{
    struct worker *worker = CONTAINER_OF(timer, struct worker, drain_check);
    bool late = clock_now() >= worker->drain_deadline;
    for (struct link *link = NULL; late && (link = worker->exchanges.first);)
        open_exchange_of(link)->cut_off(open_exchange_of(link));

    bool is_done = worker->exchanges.count == 0 && (late || worker->client_count == 0);
    if (is_done && !worker->has_drained) {
        worker->has_drained = true;
        atomic_fetch_add(&worker->process->drained, 1);
    }
    /* All stop together: a revocation comes through the first worker, and each must confirm it. */
    if (is_done && atomic_load(&worker->process->drained) == worker->process->worker_count)
        loop_stop(worker->loop);
    else
        timer_set(timer, DRAIN_INTERVAL);
}

void worker_drain(struct worker *worker, int milliseconds)
{
    worker->draining = true;
    worker->drain_deadline = clock_now() + (uint64_t)milliseconds;
    if (worker->process->type->drain)
        worker->process->type->drain(worker);
    check_drained(&worker->drain_check);
}

bool worker_is_leaving(const struct worker *worker)
{
    return worker->draining || atomic_load(&worker->process->is_withdrawn);
}

struct worker *worker_new(struct child_process *process, int audit, struct error *error)
{
    struct loop *loop = loop_new(error);
    if (!loop) {
        descriptor_close(&audit);
        return NULL;
    }
    struct worker *worker = allocate(process->type->worker_size);
    worker->process = process;
    worker->loop = loop;
    worker->connector.loop = loop;
    worker->quotas.accounts = &process->accounts;
    loop_limit_batches(loop, READ_BATCH);
    worker->audit = stream_new(loop, audit, NULL);
    randombytes_buf(&worker->next_id, sizeof worker->next_id);
    timer_init(&worker->records_due, loop, send_records);
    trimmer_start(&worker->trimmer, loop);
    timer_init(&worker->drain_check, loop, check_drained);
    return worker;
}

void worker_run(struct worker *worker)
{
    loop_run(worker->loop);

    send_records(&worker->records_due);
    do
        loop_turn(worker->loop);
    while (stream_backlog(worker->audit) > 0);
}

struct launch {
    struct worker *worker;
    sem_t running;
};

static void *run_thread(void *argument)
{
    struct launch *launch = argument;
    struct worker *worker = launch->worker;
    sem_post(&launch->running);
    worker_run(worker);
    return NULL;
}

/* Waits for the thread, since the C library starts it with calls that the filter forbids. */
bool worker_start_thread(struct worker *worker, struct error *error)
{
    struct launch launch = {.worker = worker};
    REQUIRE(sem_init(&launch.running, 0, 0) == 0);
    errno = pthread_create(&worker->thread, NULL, run_thread, &launch);
    bool ok = errno == 0 || error_system(error, "cannot start a worker");
    if (ok)
        REQUIRE(TEMP_FAILURE_RETRY(sem_wait(&launch.running)) == 0);
    sem_destroy(&launch.running);
    return ok;
}

struct call {
    struct worker *worker;
    void (*function)(struct worker *worker, const void *message);
    max_align_t message[];
};

static void make_call(void *argument)
{
    struct call *call = argument;
    call->function(call->worker, call->message);
    free(call);
}

void worker_post(struct worker *worker,
                 void (*function)(struct worker *worker, const void *message), const void *message,
                 size_t size)
{
    if (worker == worker->process->workers[0]) {
        function(worker, message);
        return;
    }
    struct call *call = allocate(sizeof *call + size);
    call->worker = worker;
    call->function = function;
    if (size)
        memcpy(call->message, message, size);
    loop_post(worker->loop, make_call, call);
}

struct handover {
    void (*function)(struct worker *worker, int value);
    int value;
};

static void take_handover(struct worker *worker, const void *message)
{
    const struct handover *handover = message;
    handover->function(worker, handover->value);
}

void worker_give(struct worker *worker, void (*function)(struct worker *worker, int value),
                 int value)
{
    struct handover handover = {function, value};
    worker_post(worker, take_handover, &handover, sizeof handover);
}
