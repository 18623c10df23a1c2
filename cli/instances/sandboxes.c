#include "cli/instances/sandboxes.h"

#include "lib/base/encoding.h"
#include "sandbox/files/path.h"

bool sandboxes_gather(struct instances *instances, bool *is_complete, struct error *error)
{
    instances->skips_suspended = true;
    if (!instances_gather(instances, error))
        return false;
    instances_ask(instances, json_pack("{ss}", "command", "describe"), INSTANCE_TIMEOUT);
    *is_complete = true;
    LIST_EACH (link, &instances->all) {
        struct instance *instance = INSTANCE_OF(link);
        struct error ignored;
        if (!instance_check_reply(instance, &ignored) && !instance_has_ended(instance)) {
            instance_report(instance);
            *is_complete = false;
        }
        if (instance->state != INSTANCE_IDLE || !json_object_get(instance->reply, "folder"))
            instance_free(instance);
    }
    return true;
}

char *sandboxes_folder(const struct instance *instance)
{
    SCOPED(buffer_free) struct buffer folder = {0};
    decode_percent(&folder, slice_of(protocol_string(instance->reply, "folder")), false);
    return copy_string(buffer_string(&folder));
}

/* Greater for a sandbox that is nearer. 0 for one that is out of the question. */
static size_t nearness(const struct instances *instances, const struct instance *instance,
                       const char *here)
{
    SCOPED_STRING folder = sandboxes_folder(instance);
    if (path_is_within(here, folder))
        return 1 + strlen(folder);
    return instances->sandbox ? 1 : 0;
}

struct instance *sandboxes_choose(const struct instances *instances, const char *here,
                                  struct error *error)
{
    size_t best = 1;
    LIST_EACH (link, &instances->all)
        best = size_max(best, nearness(instances, INSTANCE_OF(link), here));

    struct instance *chosen = NULL;
    size_t count = 0;
    SCOPED(buffer_free) struct buffer names = {0};
    LIST_EACH (link, &instances->all) {
        if (nearness(instances, INSTANCE_OF(link), here) != best)
            continue;
        chosen = INSTANCE_OF(link);
        buffer_printf(&names, "%s%s", count++ ? ", " : "",
                      protocol_string(chosen->greeting, "sandbox"));
    }
    if (count == 1)
        return chosen;
    if (instances->sandbox && count)
        error_format(error,
                     "%zu sandboxes are named '%s'; see `keyhole ps`, and go to a folder "
                     "in which only one of them runs",
                     count, instances->sandbox);
    else if (instances->sandbox)
        error_format(error, "no running sandbox is named '%s'; see `keyhole ps`",
                     instances->sandbox);
    else if (count)
        error_format(error, "%zu sandboxes run here; give --sandbox one of %s", count,
                     buffer_string(&names));
    else
        error_format(error, "no sandbox runs in %s; see `keyhole ps`, and name one with --sandbox",
                     here);
    return NULL;
}
