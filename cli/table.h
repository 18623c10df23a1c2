/* A short table on standard output, with columns as wide as their cells. */
#pragma once

#include "lib/base/words.h"

/* `cells` holds the headings and then each row. Control characters are escaped. */
void print_table(const struct words *cells, size_t columns);
