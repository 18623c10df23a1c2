#include "worker/asker.h"

#include "worker/worker.h"

void ask_send(struct asker *asker, struct approval_wait *wait, struct approval_request request)
{
    wait->number = asker->next_number++;
    list_append(&asker->waiting, &wait->link);
    struct approval_message message = {
        .type = APPROVAL_ASK, .number = wait->number, .request = request};
    approval_message_write(&message, stream_output(asker->stream));
}

bool ask_withdraw(struct asker *asker, struct approval_wait *wait)
{
    if (!wait->link.list)
        return false;
    list_remove(&wait->link);
    struct approval_message message = {.type = APPROVAL_WITHDRAW, .number = wait->number};
    approval_message_write(&message, stream_output(asker->stream));
    return true;
}

/* An answer to a request that has been withdrawn finds nobody. */
static void deliver(struct asker *asker, const struct approval_message *answer)
{
    REQUIRE(answer->type == APPROVAL_VERDICT);
    LIST_EACH (link, &asker->waiting) {
        struct approval_wait *wait = CONTAINER_OF(link, struct approval_wait, link);
        if (wait->number == answer->number) {
            list_remove(link);
            wait->answered(wait, answer);
            return;
        }
    }
}

static void on_stream(void *owner)
{
    struct asker *asker = owner;
    struct buffer *input = &asker->stream->input;
    struct slice rest = buffer_slice(input);
    struct approval_message message;
    enum approval_reading reading = APPROVAL_READ;
    while ((reading = approval_message_read(&rest, &message)) == APPROVAL_READ)
        deliver(asker, &message);
    REQUIRE(reading == APPROVAL_INCOMPLETE);
    buffer_consume(input, buffer_length(input) - rest.length);
    if (asker->stream->status == STREAM_OPEN)
        return;

    for (struct link *link = NULL; (link = list_shift(&asker->waiting));) {
        struct approval_wait *wait = CONTAINER_OF(link, struct approval_wait, link);
        wait->answered(wait, NULL);
    }
    stream_close(asker->stream, STREAM_DROP);
    asker->stream = NULL;
}

void ask_attach(struct worker *worker, int descriptor)
{
    worker->asker.stream = stream_new(worker->loop, descriptor, NULL);
    stream_own(worker->asker.stream, on_stream, &worker->asker);
}
