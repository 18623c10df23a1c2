#include "supervisor/store_reader.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/preset.h"
#include "config/state.h"
#include "credentials/store/store.h"
#include "credentials/store/update.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/base/process.h"

enum {
    /* Bounds the descriptors that are open, and what one turn sends to the broker. */
    BATCH_LIMIT = POLICY_SECRET_LIMIT,
    TIMEOUT = 10 * 1000, /* milliseconds; no stored secret is refreshed while a helper runs */
};

/* All that the helper tells the supervisor, in memory that they share. */
struct outcomes {
    bool is_written[BATCH_LIMIT];
    struct error problems[BATCH_LIMIT];
};

struct store_batch {
    struct store_reader *reader;
    struct list requests;
    struct store_stamp stamp;
    int values[BATCH_LIMIT];
    size_t count;
    struct outcomes *outcomes;
    pid_t helper;
    struct watch ended;
    struct timer deadline;
};

static struct store_request *request_of(struct link *link)
{
    return CONTAINER_OF(link, struct store_request, link);
}

static int compare_descriptors(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The helper is a fork, so it begins with everything that the supervisor has open. */
static bool close_others(const struct store_batch *batch, int store, struct error *error)
{
    int kept[BATCH_LIMIT + 2] = {store, batch->reader->access.key};
    size_t count = batch->count + 2;
    memcpy(kept + 2, batch->values, batch->count * sizeof *kept);
    qsort(kept, count, sizeof *kept, compare_descriptors);
    bool ok = true;
    unsigned first = 0;
    for (size_t i = 0; ok && i < count; first = (unsigned)kept[i++] + 1)
        ok = first == (unsigned)kept[i] || close_range(first, (unsigned)kept[i] - 1, 0) == 0;
    return (ok && close_range(first, ~0U, 0) == 0) ||
           error_system(error, "cannot give up a descriptor");
}

static _Noreturn void run_helper(const struct store_batch *batch, int store)
{
    signals_block_all();
    (void)prctl(PR_SET_NAME, "keyhole-store");
    struct error error;
    struct store_snapshot snapshot = {0};
    bool ok = close_others(batch, store, &error) && confine_privileges(&error) &&
              confine_system_calls(CONFINE_KEY_HOLDER, &error) &&
              store_snapshot_read(store, &snapshot, &error);
    LIST_EACH (link, &batch->requests) {
        const struct store_request *request = request_of(link);
        SCOPED(buffer_free) struct buffer value = {0};
        if (ok &&
            store_snapshot_decrypt(&snapshot, batch->reader->access.key, request->name, &value,
                                   &error) &&
            descriptor_write_all(batch->values[request->slot], buffer_slice(&value), &error))
            batch->outcomes->is_written[request->slot] = true;
        else
            batch->outcomes->problems[request->slot] = error;
    }
    _exit(EXIT_SUCCESS);
}

static void batch_free(struct store_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        descriptor_close(&batch->values[i]);
    if (batch->outcomes != MAP_FAILED)
        munmap(batch->outcomes, sizeof *batch->outcomes);
    free(batch);
}

static int reap_helper(struct store_batch *batch)
{
    timer_cancel(&batch->deadline);
    watch_close(&batch->ended);
    batch->reader->batch = NULL;
    return process_reap(batch->helper);
}

static void on_ended(struct watch *watch)
{
    struct store_batch *batch = CONTAINER_OF(watch, struct store_batch, ended);
    struct error end;
    process_describe_end("keyhole-store", reap_helper(batch), &end);
    for (struct link *link = NULL; (link = list_shift(&batch->requests));) {
        struct store_request *request = request_of(link);
        struct error problem = batch->outcomes->problems[request->slot];
        problem.message[sizeof problem.message - 1] = '\0';
        int value = -1;
        if (batch->outcomes->is_written[request->slot]) {
            value = batch->values[request->slot];
            batch->values[request->slot] = -1;
            request->stamp = batch->stamp;
        }
        request->done(request, value, problem.message[0] ? &problem : &end);
    }
    if (batch->reader->waiting.first)
        timer_set(&batch->reader->start, 0);
    batch_free(batch);
}

static void on_deadline(struct timer *timer)
{
    kill(CONTAINER_OF(timer, struct store_batch, deadline)->helper, SIGKILL);
}

static bool start_helper(struct store_batch *batch, int store, struct error *error)
{
    LIST_EACH (link, &batch->requests) {
        request_of(link)->slot = batch->count;
        batch->values[batch->count] = memfd_create("keyhole-value", MFD_CLOEXEC);
        if (batch->values[batch->count++] < 0)
            return error_system(error, "cannot make a file in memory");
    }
    batch->outcomes = mmap(NULL, sizeof *batch->outcomes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    batch->helper = batch->outcomes == MAP_FAILED ? -1 : fork();
    if (batch->helper == 0)
        run_helper(batch, store);
    int ended = batch->helper < 0 ? -1 : (int)syscall(SYS_pidfd_open, batch->helper, 0);
    if (ended < 0) {
        error_format_system(error, "cannot start a process to read the store");
        if (batch->helper > 0 && kill(batch->helper, SIGKILL) == 0)
            process_reap(batch->helper);
        return false;
    }
    watch_init(&batch->ended, batch->reader->loop, ended, WATCH_READ, on_ended);
    watch_start(&batch->ended);
    timer_init(&batch->deadline, batch->reader->loop, on_deadline);
    timer_set(&batch->deadline, TIMEOUT);
    return true;
}

/* A file that is too short for a checksum is left for the helper to refuse. */
static bool take_stamp(int store, struct store_stamp *stamp, struct error *error)
{
    struct stat status;
    if (fstat(store, &status) < 0 ||
        (status.st_size >= STORE_CHECKSUM_SIZE && pread(store, stamp->checksum, STORE_CHECKSUM_SIZE,
                                                        status.st_size - STORE_CHECKSUM_SIZE) < 0))
        return error_system(error, "cannot read the store");
    stamp->changed = status.st_ctim;
    return true;
}

static bool is_same_version(const struct store_stamp *last, const struct store_stamp *now)
{
    return (last->changed.tv_sec || last->changed.tv_nsec) && memcmp(last, now, sizeof *now) == 0;
}

static void start_batch(struct timer *timer)
{
    struct store_reader *reader = CONTAINER_OF(timer, struct store_reader, start);
    if (reader->batch || !reader->waiting.first)
        return;
    struct store_batch *batch = allocate(sizeof *batch);
    *batch = (struct store_batch){.reader = reader, .outcomes = MAP_FAILED};
    struct error error;
    SCOPED_DESCRIPTOR store = store_open(reader->state, &error);
    bool ok = store >= 0 && take_stamp(store, &batch->stamp, &error);
    for (size_t i = 0; i < BATCH_LIMIT && reader->waiting.first; i++) {
        struct store_request *request = request_of(list_shift(&reader->waiting));
        if (ok && is_same_version(&request->stamp, &batch->stamp))
            request->done(request, -1, NULL);
        else
            list_append(&batch->requests, &request->link);
    }
    if (ok && batch->requests.first && start_helper(batch, store, &error)) {
        reader->batch = batch;
    } else {
        for (struct link *link = NULL; (link = list_shift(&batch->requests));)
            request_of(link)->done(request_of(link), -1, &error);
        batch_free(batch);
        timer_set(timer, 0);
    }
}

void store_reader_open(struct store_reader *reader, struct loop *loop)
{
    *reader = (struct store_reader){.access = {.key = -1, .may_prompt = true}, .loop = loop};
    timer_init(&reader->start, loop, start_batch);
}

void store_reader_close(struct store_reader *reader)
{
    struct store_batch *batch = reader->batch;
    timer_cancel(&reader->start);
    if (batch) {
        kill(batch->helper, SIGKILL);
        reap_helper(batch);
        batch_free(batch);
    }
    descriptor_close(&reader->access.key);
    free(reader->state);
}

/* Checked before the key is opened, so that nobody types a passphrase only to be told this. */
static bool check_stored(const struct store_reader *reader, struct slice name, struct error *error)
{
    bool found = false;
    return (!reader->state || store_has(reader->state, name, &found, error)) &&
           (found || error_set(error, "the store has no secret %.*s; run: keyhole secret set %.*s",
                               SLICE_PRINT(name), SLICE_PRINT(name)));
}

static bool check_needs_no_prompt(const struct store_reader *reader, struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    return store_snapshot_take(reader->state, &snapshot, error) &&
           (snapshot.contents.header.source != STORE_KEY_PASSPHRASE ||
            error_set(error, "the store needs its passphrase; restart keyhole to use it"));
}

bool store_reader_unlock(struct store_reader *reader, const struct policy *policy, bool *is_used,
                         struct error *error)
{
    struct store_access *store = &reader->access;
    if ((!reader->state && !state_folder_find(&reader->state, error)) ||
        !presets_check_repository(policy, error) || !presets_check_secrets(policy, error))
        return false;
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        struct slice names[] = {secret->store_name, secret->extra_store_name};
        for (size_t j = 0; j < COUNT_OF(names); j++) {
            *is_used |= names[j].length > 0;
            if (names[j].length && !check_stored(reader, names[j], error))
                return false;
        }
    }
    if (!*is_used)
        return true;
    if (store->key < 0 && (store->may_prompt || check_needs_no_prompt(reader, error)))
        store->key = store_open_key(reader->state, error);
    return store->key >= 0;
}

void store_reader_ask(struct store_reader *reader, struct store_request *request)
{
    list_append(&reader->waiting, &request->link);
    /* Setting it again would put it off for as long as requests keep coming. */
    if (reader->waiting.count == 1)
        timer_set(&reader->start, 0);
}
