/*
 * The refs that pushes through keyhole have created, for `create` rules. The process that inspects
 * a push keeps them, and tells the supervisor, which hands them back after a restart. Each is a
 * pair of digests, so the supervisor reads no name. No I/O, and no locking.
 */
#pragma once

#include "lib/base/buffer.h"

#define CREATED_REFS_LIMIT 32768
#define TENANT_REFS_LIMIT 1024

struct ref_id {
    uint8_t tenant[16];
    uint8_t ref[16];
};

struct ref_id ref_id_make(struct slice tenant, struct slice repository, struct slice ref);
/* Adds it in hex. */
void ref_id_write(const struct ref_id *id, struct buffer *output);
MUST_CHECK bool ref_id_parse(struct slice text, struct ref_id *id);

/* A set is a buffer of ids, oldest first. */
bool created_refs_have(const struct buffer *set, const struct ref_id *id);
/* Adds or removes one. At a limit, the tenant's oldest goes, or else the oldest of all. */
void created_refs_change(struct buffer *set, const struct ref_id *id, bool exists);
