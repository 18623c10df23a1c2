/* What `keyhole secret` does once its arguments are checked. Only names are ever printed. */
#pragma once

#include "credentials/store/format.h"

struct secret_request {
    const char *state_folder;
    const char *operand; /* a valid name, or the file to import */
    enum store_key_source key_source;
    bool is_verbatim;
    const char *credential;
};

MUST_CHECK bool action_init(const struct secret_request *request, struct error *error);
MUST_CHECK bool action_set(const struct secret_request *request, struct error *error);
/* As `set` does with a value that was pasted, but it prints nothing. */
MUST_CHECK bool action_store(const char *state_folder, const char *name, struct slice value,
                             struct error *error);
MUST_CHECK bool action_list(const struct secret_request *request, struct error *error);
MUST_CHECK bool action_remove(const struct secret_request *request, struct error *error);
MUST_CHECK bool action_import(const struct secret_request *request, struct error *error);
