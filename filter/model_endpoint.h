/* What the head of a request to a model API says about its body. No I/O. */
#pragma once

#include "lib/http/message.h"
#include "policy/model_api.h"

struct model_endpoint {
    bool is_idle;     /* it can have the vendor run nothing: a read, a deletion or a file upload */
    bool is_unknown;  /* such as that of a hosted agent, whose tools no request shows */
    bool may_be_form; /* so it is JSON beyond doubt only if it has no = */
    bool is_search;   /* Codex's, which is a server tool by itself */
    bool has_keyed_tools; /* as in Gemini's own API, a tool's members are named after kinds */
    const char *obstacle; /* a clause that says why its body cannot be read, or null */
};

struct model_endpoint model_endpoint_of(enum model_api api, const struct http_head *head);
