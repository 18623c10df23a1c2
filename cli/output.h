/* What several commands share in writing to standard output. */
#pragma once

#include "lib/base/buffer.h"

/* Prints `prefix`, then text from outside with its control characters escaped, and a newline. */
void print_line(const char *prefix, const char *text);

/* Each adds a comma and one member of a JSON object: a string that is null when it is empty, */
void json_put_text(struct buffer *line, const char *key, struct slice text);
/* or an array of the names in a list with this separator. */
void json_put_names(struct buffer *line, const char *key, struct slice names, char separator);
