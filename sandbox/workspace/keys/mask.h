/*
 * Puts placeholders in place of the keys in a project's files, and takes them out again. No I/O.
 * Whoever calls these on a real file holds its keys, and so must be a short-lived process.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* A larger file that has the name of a key file is hidden. */
#define KEY_FILE_LIMIT ((size_t)1 << 20)

/* What placeholders are made from. It holds no key. */
struct masker {
    uint8_t seed[POLICY_SEED_SIZE];
    struct slice bindings; /* from bindings_make(); may be empty */
};

/* Whether a file at this absolute path may hold keys, by its name alone. Fast. */
bool is_key_file_name(const char *path);

enum mask_result {
    MASK_HARMLESS, /* show the file as it is; nothing was added to `masked` */
    MASK_REPLACED, /* show `masked` */
    MASK_HIDDEN,   /* show nothing */
};

/* For a file that is_key_file_name() accepts. The same input always gives the same result. */
enum mask_result mask_file(const struct masker *masker, const char *path, struct slice contents,
                           struct buffer *masked);

/*
 * Adds `edited`, a changed copy of what mask_file() made of `original`, with the real values back
 * in their places. Fails if that would lose one of them, or move it to another name or URL.
 */
MUST_CHECK bool unmask_file(const struct masker *masker, const char *path, struct slice original,
                            struct slice edited, struct buffer *unmasked, struct error *error);

/* Adds any text, such as a git remote or a reflog, with the login of each URL in it masked. */
void mask_logins(const struct masker *masker, const char *path, struct slice text,
                 struct buffer *masked);
