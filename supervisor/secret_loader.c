#include "supervisor/secret_loader.h"

static void deliver(void *context, size_t index, int descriptor, const char *problem)
{
    struct secret_loader *loader = context;
    if (!loader->broker_is_ready)
        return;
    loader->answers[index]++;
    enum control_type type = descriptor < 0 && !problem ? CONTROL_SECRET_UNCHANGED : CONTROL_SECRET;
    child_send_about(loader->broker, loader->generation, type, (uint32_t)index, problem,
                     descriptor);
}

static void warn(void *context, const char *text)
{
    const struct secret_loader *loader = context;
    loader->notice(loader->context, text);
}

static void introduce(void *context, int channel)
{
    const struct secret_loader *loader = context;

    child_send_about(loader->connector, loader->generation, CONTROL_TOKEN_CONNECTS, 0,
                     loader->policy->name.data, channel);
}

static void fetch(struct secret_loader *loader, size_t index)
{
    if (loader->withholds)
        deliver(loader, index, -1, "it is withheld");
    else
        sources_fetch(loader->sources, index);
}

bool secret_loader_open(struct secret_loader *loader, struct loop *loop, int policy_file,
                        struct store_reader *store, struct error *error)
{
    if (loader->withholds)
        return true;
    loader->sources = sources_new(loop, loader->policy, policy_file, store,
                                  (struct sources_owner){loader, deliver, warn, introduce}, error);
    return loader->sources != NULL;
}

void secret_loader_close(struct secret_loader *loader)
{
    sources_free(loader->sources);
    loader->sources = NULL;
}

void secret_loader_begin(struct secret_loader *loader)
{
    loader->broker_is_ready = true;
    memset(loader->answers, 0, sizeof loader->answers);
    for (size_t i = 0; i < loader->policy->secret_count; i++) {
        if (loader->sources)
            sources_forget(loader->sources, i);
        fetch(loader, i);
    }
}

void secret_loader_pause(struct secret_loader *loader)
{
    loader->broker_is_ready = false;
}

/* The operator hears of a change, and not of each attempt. An early failure stops the start. */
static void note_outcome(struct secret_loader *loader, size_t index, const char *problem)
{
    secret_set bit = (secret_set)1 << index;
    const char *name = loader->policy->secrets[index].name.data;
    bool failed = problem[0] != '\0';
    struct error text;
    if (failed)
        error_format(&text, "secret %s: %s", name, problem);
    else
        error_format(&text, "secret %s is available again", name);
    if (loader->names_policy)
        error_format_context(&text, "policy %s", loader->policy->name.data);

    metrics_count(loader->metrics, failed ? METRICS_SECRET_FAILED : METRICS_SECRET_REFRESHED);
    if (failed)
        sources_forget(loader->sources, index);
    if (failed && !loader->failing)
        loader->first_failure = text;
    if ((loader->taken & bit) && failed != ((loader->failing & bit) != 0))
        loader->notice(loader->context, text.message);
    loader->taken |= bit;
    loader->failing = failed ? loader->failing | bit : loader->failing & ~bit;
}

bool secret_loader_take(struct secret_loader *loader, const struct control_message *message)
{
    size_t index = message->number % POLICY_SECRET_LIMIT;
    if (index >= loader->policy->secret_count)
        return false;
    if (message->type == CONTROL_SECRET_TAKEN) {
        if (!loader->withholds)
            note_outcome(loader, index, message->text);
        return true;
    }
    if (message->type != CONTROL_REFRESH)
        return false;
    /* Otherwise the worker asked before it saw the latest answer, which is on its way. */
    if (message->number == control_refresh_number(index, loader->answers[index]))
        fetch(loader, index);
    return true;
}

bool secret_loader_is_settled(const struct secret_loader *loader)
{
    return loader->withholds || loader->failing ||
           (size_t)__builtin_popcountll(loader->taken) == loader->policy->secret_count;
}
