/* Judges a name or a value by its spelling alone. */
#pragma once

#include "lib/base/slice.h"

/* How many of the first bytes are letters, digits or in `also`. */
size_t count_alphanumeric(struct slice text, const char *also);

/* The index of the first byte that is in `set`, or the length. */
size_t find_any(struct slice text, const char *set);

/* Whether `word` is in a list that is separated by spaces. Ignores case. */
bool is_listed(struct slice word, const char *list);

enum name_kind {
    NAME_NEUTRAL,
    NAME_SECRET,  /* DB_PASSWORD, apiKey */
    NAME_SETTING, /* TOKEN_URL, KEY_FILE, MAX_TOKENS: about a secret, but not one */
};

enum name_kind name_kind(struct slice name);

/* Harmless under any name: nothing, a boolean, or only references such as ${NAME}. */
bool is_void(struct slice value);

/* Harmless unless its name says otherwise: a number, a few words, a path, a host, an address. */
bool is_plain(struct slice value);

/* Whether a long run of it looks generated. This is for names, which are shown unless it does. */
bool has_random_run(struct slice text);
