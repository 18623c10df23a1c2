/* JSON that holds secrets. Linking this makes jansson wipe all that it frees. */
#pragma once

#include <jansson.h>

#include "lib/base/slice.h"

/* Null if it does not parse or repeats a key. json_decref() wipes the result. */
MUST_CHECK json_t *parse_wiped_json(struct slice text);

/* Empty unless `object`, which may be null, has a string of that name. A NUL follows it. */
struct slice member_text(const json_t *object, const char *name);
