#include "worker/gate.h"

#include "ipc/policy_file.h"
#include "lib/base/memory.h"

bool gates_add(struct list *gates, const struct control_message *message, struct error *error)
{
    size_t size = strlen(message->text) + 1;
    struct gate *gate = allocate(sizeof *gate + size);
    memcpy(gate->text, message->text, size);
    REQUIRE(slice_cut(slice_of(gate->text), '=', &gate->sandbox, &gate->policy));
    list_append(gates, &gate->link);
    if (message->descriptor < 0)
        return true;
    gate->addresses = policy_file_read(message->descriptor, error);
    return gate->addresses != NULL;
}

bool gates_have(const struct list *gates, struct slice sandbox, struct slice policy)
{
    LIST_EACH (link, gates) {
        const struct gate *gate = CONTAINER_OF(link, struct gate, link);
        if (slice_equal(gate->sandbox, sandbox) && slice_equal(gate->policy, policy))
            return true;
    }
    return false;
}
