#include "broker/signer.h"

#include <stdlib.h>

#include "broker/broker.h"

struct handover {
    struct broker_worker *worker;
    struct authority *authority;
};

static struct signer *signer_of(struct child_process *process)
{
    return &CONTAINER_OF(process, struct broker, process)->signer;
}

static struct broker_worker *worker_at(const struct child_process *process, size_t index)
{
    return CONTAINER_OF(process->workers[index], struct broker_worker, worker);
}

static bool stage(struct signer *signer, struct control_message *message, struct error *error)
{
    struct authority_files files = {signer->key, message->descriptor, message->number != 0};
    signer->key = message->descriptor = -1;
    authority_free(signer->staged);
    signer->staged = authority_load(&files, error);
    authority_files_close(&files);
    return signer->staged != NULL;
}

static void drop_staged(struct signer *signer)
{
    authority_free(signer->staged);
    signer->staged = NULL;
}

static void take_over(void *argument)
{
    struct handover *handover = argument;
    authority_free(handover->worker->authority);
    handover->worker->authority = handover->authority;
    free(handover);
}

static void hand_over(struct child_process *process)
{
    struct signer *signer = signer_of(process);
    REQUIRE(signer->staged);
    for (size_t i = 0; i < process->worker_count; i++) {
        struct handover *handover = allocate(sizeof *handover);
        *handover = (struct handover){worker_at(process, i), authority_share(signer->staged)};
        worker_post(process->workers[i], take_over, handover);
    }
}

bool signer_configure(struct child_process *process, struct control_message *message,
                      struct error *error)
{
    struct signer *signer = signer_of(process);
    if (message->type == CONTROL_AUTHORITY_CERTIFICATE)
        return stage(signer, message, error);
    if (message->type == CONTROL_AUTHORITY_KEY) {
        signer->key = message->descriptor;
        message->descriptor = -1;
        return true;
    }
    if (message->number)
        hand_over(process);
    drop_staged(signer);
    return true;
}

void signer_start(struct child_process *process)
{
    struct signer *signer = signer_of(process);
    REQUIRE(signer->staged);
    for (size_t i = 0; i < process->worker_count; i++)
        worker_at(process, i)->authority = authority_share(signer->staged);
    drop_staged(signer);
}

void signer_stop(struct child_process *process)
{
    for (size_t i = 0; i < process->worker_count; i++)
        authority_free(worker_at(process, i)->authority);
    drop_staged(signer_of(process));
}
