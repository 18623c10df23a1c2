/* Learns from the reply to a push which refs it has created or deleted. See ipc/created_refs.h. */
#include "filter/git.h"
#include "ipc/created_refs.h"
#include "policy/git_report.h"
#include "policy/git_request.h"
#include "worker/child_process.h"

enum {
    EXPECTED_LIMIT = 256, /* of one push's refs */
    REPORT_LIMIT = 1024 * 1024,
};

struct git_created {
    struct buffer expected; /* a line for each ref: + or -, and its name */
    size_t count;
    struct git_report report;
    struct charge memory;
    bool is_reading;
};

static struct ref_id identify(const struct exchange *exchange, struct slice ref)
{
    SCOPED(buffer_free) struct buffer repository = {0};
    struct destination web = git_web_destination(&exchange->destination);
    buffer_printf(&repository, "%s://", scheme_name(web.scheme));
    destination_write_authority(&web, &repository);
    buffer_append(&repository, git_request_repository(&exchange->request));
    return ref_id_make(exchange->quota ? buffer_slice(&exchange->quota->tenant) : SLICE(""),
                       buffer_slice(&repository), ref);
}

bool git_created_has(const struct exchange *exchange, struct slice ref)
{
    struct child_process *process = exchange->worker->process;
    struct ref_id id = identify(exchange, ref);
    pthread_mutex_lock(&process->created_refs_lock);
    bool has = created_refs_have(&process->created_refs, &id);
    pthread_mutex_unlock(&process->created_refs_lock);
    return has;
}

static void remember(const struct exchange *exchange, struct slice ref, bool exists)
{
    struct child_process *process = exchange->worker->process;
    struct ref_id id = identify(exchange, ref);
    SCOPED(buffer_free) struct buffer text = {0};
    ref_id_write(&id, &text);
    pthread_mutex_lock(&process->created_refs_lock);
    created_refs_change(&process->created_refs, &id, exists);
    pthread_mutex_unlock(&process->created_refs_lock);
    control_tell(CONTROL_REF_CHANGED, exists, buffer_string(&text));
}

static size_t size_of(const struct git_created *created)
{
    return buffer_length(&created->expected) + buffer_length(&created->report.unread) +
           buffer_length(&created->report.lines);
}

void git_created_expect(struct exchange *exchange, struct http_head *head,
                        struct git_command command)
{
    if (!exchange->created) {
        exchange->created = arena_array(&exchange->arena, 1, sizeof *exchange->created);
        exchange->created->memory.account = exchange->pace.itself.account;
        http_fields_replace(&head->fields, SLICE("Accept-Encoding"), SLICE("identity"));
    }
    struct git_created *created = exchange->created;
    if (created->count++ < EXPECTED_LIMIT)
        buffer_printf(&created->expected, "%c%.*s\n", command.kind == GIT_CREATE ? '+' : '-',
                      SLICE_PRINT(command.name));
    charge_set(&created->memory, size_of(created));
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    if (exchange->created)
        exchange->created->is_reading = head->status == 200;
    return true;
}

/* This comes before the client has the report, so its next push finds the refs. */
static bool on_data(struct exchange *exchange, struct slice data)
{
    struct git_created *created = exchange->created;
    if (!created || !created->is_reading)
        return true;
    enum git_step step = git_report_read(&created->report, data);
    charge_set(&created->memory, size_of(created));
    created->is_reading = step == GIT_SHORT && size_of(created) < REPORT_LIMIT;
    struct slice rest = buffer_slice(&created->expected);
    for (struct slice line; step == GIT_END && slice_next(&rest, '\n', &line);) {
        if (git_report_accepts(&created->report, slice_drop(line, 1)))
            remember(exchange, slice_drop(line, 1), line.data[0] == '+');
    }
    return true;
}

static void on_release(struct exchange *exchange)
{
    struct git_created *created = exchange->created;
    if (!created)
        return;
    charge_set(&created->memory, 0);
    buffer_free(&created->expected);
    git_report_free(&created->report);
}

const struct filter git_created_filter = {.head = on_head, .data = on_data, .release = on_release};
