/* Which hosts are model APIs, and what their vendors may do for the agent. No I/O. */
#pragma once

#include "policy/operation.h"

enum model_api {
    MODEL_API_NONE,
    MODEL_API_ANTHROPIC,
    MODEL_API_OPENAI,
    MODEL_API_GEMINI,
    MODEL_API_OTHER, /* a host under server_tools, such as a gateway: it may speak any of them */
};

enum model_api model_api_of(const struct policy *policy, const struct destination *destination);
