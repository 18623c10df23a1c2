/*
 * What a path may mean. Servers differ, so a path has several readings, and a rule is judged under
 * each. A pattern is read in the same way as the path that it is matched against, which lets a rule
 * name a path that holds %2F or a semicolon.
 */
#pragma once

#include "policy/wildcard.h"

#define PATH_LIMIT 8192 /* of a path that rules are matched against */

/* A reading is a set of these. Every reading decodes escapes; reading 0 does nothing else. */
enum {
    READING_MERGE_SLASHES = 1 << 0,
    READING_SPLIT_ESCAPED_SLASH = 1 << 1,
    READING_DROP_PARAMETERS = 1 << 2,         /* from ; to the next /, before decoding */
    READING_DROP_DECODED_PARAMETERS = 1 << 3, /* the same, after decoding */
    READING_DECODE_TWICE = 1 << 4,
    READING_ALL = (1 << 5) - 1,
};

struct path_pattern {
    unsigned oddities;
    const struct slice *readings; /* indexed by the subsets of `oddities`; null without a pattern */
};

/* The READING_ flags that can change what this path means. Its readings are their subsets. */
unsigned path_oddities(struct slice path);

/* Steps through the subsets of `oddities`, starting at 0. False after the last. */
static inline bool reading_next(unsigned *reading, unsigned oddities)
{
    *reading = (*reading - oddities) & oddities;
    return *reading != 0;
}

/* Whether the path is certainly its own, only reading. */
bool path_is_plain(struct slice path);

/*
 * Reads a path that holds no control byte into `space`, which is at least as long. Gives null, or a
 * clause that says why the path has no safe meaning.
 */
MUST_CHECK const char *path_read(struct slice path, unsigned reading, char *space,
                                 struct slice *result);

/* `path` has been read under `reading`. Rules that refuse match loosely: see wildcards_match(). */
bool path_pattern_matches(const struct path_pattern *pattern, unsigned reading, struct slice path,
                          bool loose);

/* The byte that the escape at the start of `text` stands for, or -1 if none is there. */
int escape_value(struct slice text);

/* The byte at `index`, or a slash if that is outside the text. */
static inline char path_byte_at(struct slice text, size_t index)
{
    return (char)(index < text.length ? text.data[index] : '/');
}
