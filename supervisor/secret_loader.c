#include "supervisor/secret_loader.h"

static void deliver(void *context, size_t index, int descriptor, const char *problem)
{
    struct provision *provision = context;
    if (!provision->broker_is_ready)
        return;
    provision->answers[index]++;
    child_send_about(provision->broker, provision->generation, CONTROL_SECRET, (uint32_t)index,
                     problem, descriptor);
}

static void warn(void *context, const char *text)
{
    const struct provision *provision = context;
    provision->notice(provision->context, text);
}

static void introduce(void *context, int channel)
{
    const struct provision *provision = context;
    if (provision->broker_is_ready)
        child_send_about(provision->broker, provision->generation, CONTROL_TOKEN_CHANNEL, 0, NULL,
                         channel);
}

static void fetch(struct provision *provision, size_t index)
{
    if (provision->withholds)
        deliver(provision, index, -1, "it is withheld");
    else
        sources_fetch(provision->sources, index);
}

bool provision_open(struct provision *provision, struct loop *loop, int policy_file,
                    struct store_access *store, struct error *error)
{
    if (provision->withholds)
        return true;
    provision->sources =
        sources_new(loop, provision->policy, policy_file, store,
                    (struct sources_owner){provision, deliver, warn, introduce}, error);
    return provision->sources != NULL;
}

void provision_close(struct provision *provision)
{
    sources_free(provision->sources);
    provision->sources = NULL;
}

int provision_store_key(const struct provision *provision)
{
    return provision->sources ? sources_store_key(provision->sources) : -1;
}

void provision_begin(struct provision *provision)
{
    provision->broker_is_ready = true;
    memset(provision->answers, 0, sizeof provision->answers);
    for (size_t i = 0; i < provision->policy->secret_count; i++)
        fetch(provision, i);
}

void provision_pause(struct provision *provision)
{
    provision->broker_is_ready = false;
}

/* The operator hears of a change, and not of each attempt. An early failure stops the start. */
static void note_outcome(struct provision *provision, size_t index, const char *problem)
{
    secret_set bit = (secret_set)1 << index;
    const char *name = provision->policy->secrets[index].name.data;
    bool failed = problem[0] != '\0';
    struct error text;
    if (failed)
        error_format(&text, "secret %s: %s", name, problem);
    else
        error_format(&text, "secret %s is available again", name);
    if (provision->names_policy)
        error_format_context(&text, "policy %s", provision->policy->name.data);

    metrics_count(provision->metrics, failed ? METRICS_SECRET_FAILED : METRICS_SECRET_REFRESHED);
    if (failed && !provision->failing)
        provision->first_failure = text;
    if ((provision->taken & bit) && failed != ((provision->failing & bit) != 0))
        provision->notice(provision->context, text.message);
    provision->taken |= bit;
    provision->failing = failed ? provision->failing | bit : provision->failing & ~bit;
}

bool provision_take(struct provision *provision, const struct control_message *message)
{
    size_t index = message->number % POLICY_SECRET_LIMIT;
    if (index >= provision->policy->secret_count)
        return false;
    if (message->type == CONTROL_SECRET_TAKEN) {
        if (!provision->withholds)
            note_outcome(provision, index, message->text);
        return true;
    }
    if (message->type != CONTROL_REFRESH)
        return false;
    /* Otherwise the worker asked before it saw the latest answer, which is on its way. */
    if (message->number == control_refresh_number(index, provision->answers[index]))
        fetch(provision, index);
    return true;
}

bool provision_is_settled(const struct provision *provision)
{
    return provision->withholds || provision->failing ||
           (size_t)__builtin_popcountll(provision->taken) == provision->policy->secret_count;
}
