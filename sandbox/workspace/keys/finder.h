/*
 * Finds the keys in a file: the stretches of it that must not be shown. A reader for each format
 * cuts the text into values and says what each is called; values.c and urls.c judge them.
 */
#pragma once

#include "sandbox/workspace/keys/bindings.h"
#include "sandbox/workspace/keys/mask.h"
#include "sandbox/workspace/keys/names.h"

/* Longer text is not taken for a name. This bounds the work that is done for each value. */
#define LABEL_NAME_LIMIT 256

/* What the file says about a value. */
struct label {
    struct slice name;  /* may be empty */
    struct slice scope; /* its section, its parent or its machine; may be empty */
    bool is_secret;     /* whatever its shape, because of its name or its parent's */
    bool needs_quotes;  /* it has none, and the format has no unquoted strings */
};

struct key {
    struct slice value; /* within the file */
    struct label label;
    struct slice bound;               /* the placeholder of the policy's secret, or empty */
    uint8_t url[BINDING_DIGEST_SIZE]; /* of the URL that it is a part of, or zeros */
};

struct finder {
    const char *path;
    enum key_format format;
    struct bindings bindings;
    struct key *keys; /* in the order of the file; none overlap */
    size_t count;
};

void finder_init(struct finder *finder, const struct masker *masker, const char *path);
void finder_free(struct finder *finder);

/* False if the file cannot be masked, and so must be hidden. */
MUST_CHECK bool finder_read(struct finder *finder, struct slice contents);

/* Adds the placeholder of a key, without quotes. */
void finder_write_placeholder(const struct finder *finder, const struct key *key,
                              struct buffer *output);
/* Adds the text that was read, with placeholders for its keys. */
void finder_write_masked(const struct finder *finder, struct slice text, struct buffer *output);

/* The rest is for the readers, which must go through the text in order. */

/* Notes a key, unless it is empty or a placeholder already. */
void finder_add(struct finder *finder, struct label label, struct slice value, struct slice bound);

/* values.c */
void find_in_value(struct finder *finder, struct label label, struct slice value);
void find_in_comment(struct finder *finder, struct slice line);
/* The placeholder of a secret that is `text`, or else of one that is a word in it; or empty. */
struct slice find_bound_within(const struct finder *finder, struct slice text);

/* urls.c */
bool starts_with_url(struct slice text);
void find_in_urls(struct finder *finder, struct label label, struct slice list);
void find_logins(struct finder *finder, struct slice text);

/* settings.c and logins.c. Each returns false for text that is not in its format. */
MUST_CHECK bool find_in_settings(struct finder *finder, struct slice text);
MUST_CHECK bool find_in_netrc(struct finder *finder, struct slice text);
MUST_CHECK bool find_in_pgpass(struct finder *finder, struct slice text);
