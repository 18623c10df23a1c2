/* The secrets' values, in one arena that is locked in memory and left out of core dumps. */
#pragma once

#include "lib/base/slice.h"

#define SECRET_LIMIT ((size_t)8 * 1024 - sizeof(size_t))

struct vault;

MUST_CHECK struct vault *vault_new(size_t count, struct error *error);
/* Takes null. */
void vault_free(struct vault *vault);

/* Reads one value, without the line ending or byte-order mark that an editor may have added. */
MUST_CHECK bool vault_load(struct vault *vault, size_t index, int descriptor, struct error *error);

/* A valid header value; empty if the secret is not loaded. */
struct slice vault_value(const struct vault *vault, size_t index);
