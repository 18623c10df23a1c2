/*
 * What the parts of agent_settings_bring() share. They run in a short-lived child, since the user's
 * settings files hold keys. Paths inside start with "/", which stands for the sandbox's home; the
 * sandbox controls all that is there, so no link in it is followed.
 */
#pragma once

#include <jansson.h>

#include "cli/agents/agents.h"
#include "cli/agents/settings.h"
#include "lib/base/file.h"

#define SETTINGS_FILE_LIMIT ((size_t)16 << 20)
#define COPY_NAME_LIMIT ((size_t)10000)

struct transfer {
    const struct settings_options *options;
    const struct view *view;
    int home; /* the sandbox's */
    /* What the last run and this one have copied, which tells the user's changes from the agent's.
     */
    json_t *before;
    json_t *now;
    size_t names_left;
    size_t bytes_left;
    size_t compared_bytes_left; /* of the files in the sandbox's home */
};

static inline void json_release(json_t **value)
{
    json_decref(*value);
}
#define SCOPED_JSON SCOPED(json_release) json_t *

/* transfer.c */

/* Each agent has its own records, under `name`. */
void transfer_begin(struct transfer *transfer, const char *name);
void transfer_end(struct transfer *transfer, const char *name);
/* Null if there is none. */
const char *transfer_recall(const struct transfer *transfer, const char *key);
void transfer_record(struct transfer *transfer, const char *key, const char *value);
/* Reports a problem, unless the last run did. */
void transfer_warn(struct transfer *transfer, const char *format, ...) PRINTF_LIKE(2, 3);
ALLOCATES char *transfer_digest(struct slice contents);
/* What is absent is empty. False for anything but a regular file. */
MUST_CHECK bool transfer_read(const struct transfer *transfer, const char *inside,
                              struct buffer *contents);
bool transfer_write(struct transfer *transfer, const char *inside, struct slice contents);

/* host_files.c */

/* A regular file or folder of the user's that a sandbox may have, open for reading; or -1. */
MUST_CHECK int host_file_open(struct transfer *transfer, const char *path, struct stat *status);
/* Leaves `contents` empty if there is no such file. */
void host_file_read(struct transfer *transfer, const char *path, struct buffer *contents);

/* copies.c */

/* Copies a file or a folder. A file that the sandbox has made or changed stays as it is. */
void copies_update(struct transfer *transfer, const char *path, const char *inside);
/* Removes the unchanged copies of files that the user no longer has. */
void copies_remove_stale(struct transfer *transfer);

/* json_settings.c */

/* An object in the sandbox's home, to change and then to close. `root` is null if it is unusable.
 */
struct json_file {
    const char *inside;
    json_t *root;
    json_t *original;
};

/* An empty text is an empty object. Null for anything else than an object of modest size. */
json_t *json_parse_object(struct slice text);
void json_file_open(struct transfer *transfer, const char *inside, struct json_file *file);
/* Takes these keys from the user's file. A value that was set inside lasts until theirs changes. */
void json_file_merge(struct transfer *transfer, struct json_file *file, const char *path,
                     const char *const *keys);
/* Sets a dotted key that has no value yet. It takes `value` over. */
void json_file_suggest(struct json_file *file, const char *key, json_t *value);
/* The object under `name`, made if need be. */
json_t *json_enter(json_t *object, const char *name);
void json_file_close(struct transfer *transfer, struct json_file *file);
