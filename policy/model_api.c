#include "policy/model_api.h"

#include "lib/base/memory.h"

/* A name that starts with . or - is the end of a host, after a region or a customer's name. */
static const struct {
    struct slice host;
    enum model_api api;
} vendors[] = {
    {SLICE_INIT("api.anthropic.com"), MODEL_API_ANTHROPIC},
    {SLICE_INIT("api.openai.com"), MODEL_API_OPENAI},
    {SLICE_INIT(".api.openai.com"), MODEL_API_OPENAI},
    {SLICE_INIT("chatgpt.com"), MODEL_API_OPENAI},
    {SLICE_INIT(".openai.azure.com"), MODEL_API_OPENAI},
    {SLICE_INIT("generativelanguage.googleapis.com"), MODEL_API_GEMINI},
    {SLICE_INIT("cloudcode-pa.googleapis.com"), MODEL_API_GEMINI},
    {SLICE_INIT("aiplatform.googleapis.com"), MODEL_API_GEMINI},
    {SLICE_INIT("-aiplatform.googleapis.com"), MODEL_API_GEMINI},
};

enum model_api model_api_of(const struct policy *policy, const struct destination *destination)
{
    struct slice host = destination_host(destination);
    for (size_t i = 0; i < COUNT_OF(vendors); i++) {
        struct slice name = vendors[i].host;
        if (ascii_is_alphanumeric(name.data[0]) ? slice_equal(host, name)
                                                : slice_ends_with(host, name))
            return vendors[i].api;
    }
    return services_on_host(policy, PROTOCOL_MODEL, destination) ? MODEL_API_OTHER : MODEL_API_NONE;
}
