/*
 * Reads a .env file as people write them. No I/O. Nothing is expanded: where a shell or a dotenv
 * library would compute the value, the entry has a doubt, so that a wrong value is never stored.
 */
#pragma once

#include "lib/base/arena.h"

#define DOTENV_LIMIT ((size_t)1024 * 1024)

struct dotenv_entry {
    struct slice name;
    struct slice value; /* may be empty */
    const char *doubt;  /* null, or "cause; fix" if the value may not be what was meant */
    size_t line;
};

/* In the order of the file, repeated names included. {0} is empty. */
struct dotenv {
    struct dotenv_entry *entries;
    size_t count;
    struct arena arena;
};

/* An error begins with "line N: " and quotes nothing. Free `dotenv` whatever the result. */
MUST_CHECK bool dotenv_parse(struct slice text, struct dotenv *dotenv, struct error *error);
void dotenv_free(struct dotenv *dotenv);
