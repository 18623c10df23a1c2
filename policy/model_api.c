#include "policy/model_api.h"

#include "lib/base/memory.h"

static const struct {
    struct slice host;
    enum model_api api;
} vendors[] = {
    {SLICE_INIT("api.anthropic.com"), MODEL_API_ANTHROPIC},
    {SLICE_INIT("api.openai.com"), MODEL_API_OPENAI},
    {SLICE_INIT("generativelanguage.googleapis.com"), MODEL_API_GEMINI},
};

enum model_api model_api_of(const struct policy *policy, const struct destination *destination)
{
    struct slice host = destination_host(destination);
    for (size_t i = 0; i < COUNT_OF(vendors); i++) {
        if (slice_equal(host, vendors[i].host))
            return vendors[i].api;
    }
    /* OpenAI serves the same API in each region. */
    if (slice_ends_with(host, SLICE(".api.openai.com")))
        return MODEL_API_OPENAI;
    return services_on_host(policy, PROTOCOL_MODEL, destination) ? MODEL_API_OTHER : MODEL_API_NONE;
}
