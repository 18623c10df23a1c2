/* A growing list of strings in the form that execve() takes. {0} is an empty list. */
#pragma once

#include "lib/base/slice.h"

struct words {
    char **items; /* a null follows the last; null itself while there are none */
    size_t count;
};

void words_add(struct words *words, struct slice word);
/* Adds several C strings. */
#define WORDS_ADD(words, ...) words_add_all(words, (const char *const[]){__VA_ARGS__, NULL})
void words_add_all(struct words *words, const char *const *list);
void words_add_format(struct words *words, const char *format, ...) PRINTF_LIKE(2, 3);
bool words_have(const struct words *words, const char *word);
/* Sorts by bytes, and drops repeats. */
void words_sort(struct words *words);
/* For an environment: adds NAME=VALUE, in place of any entry with that name. */
void words_set(struct words *environment, struct slice name, struct slice value);
/* The value that an environment has for `name`, or null. */
const char *words_get(const struct words *environment, const char *name);
/* Reports each, behind `prefix`, and frees the list. */
void words_report(const char *prefix, struct words *words);
void words_free(struct words *words);
