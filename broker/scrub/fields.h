/* Fields by name, in any case. */
#pragma once

#include "lib/http/message.h"

/* How many have this name. `value`, unless null, gets that of the last. */
size_t fields_count(const struct http_fields *fields, struct slice name, struct slice *value);
/* Gives each that has this name the value, which is borrowed. */
void fields_replace(struct http_fields *fields, struct slice name, struct slice value);
void fields_drop(struct http_fields *fields, struct slice name);
