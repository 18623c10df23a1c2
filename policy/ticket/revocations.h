/*
 * The list of revoked tickets, as text. No I/O.
 *
 *     keyhole-revocations 1
 *     id 5f1c0a9e3b7d2468
 *     name alice 1767323045678
 *     end
 *
 * `name` revokes what was issued to that holder up to a time, in milliseconds since 1970. Without
 * `end`, a file that was cut short would be a shorter list. Blank lines and # comments are allowed.
 */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/table.h"
#include "policy/ticket/ticket.h"

#define REVOCATIONS_EMPTY "keyhole-revocations 1\nend\n"
#define REVOCATIONS_SIZE_LIMIT ((size_t)4 * 1024 * 1024)

/* {0} is empty. Once parsed it does not change, and any thread may read it. */
struct revocations {
    struct table ids;
    struct table holders; /* to a time */
    size_t end;           /* where the text's last line starts: a new entry goes there */
    struct arena arena;
};

/* Into an empty list. Whether or not this succeeds, free it. */
MUST_CHECK bool revocations_parse(struct slice text, struct revocations *revocations,
                                  struct error *error);
void revocations_free(struct revocations *revocations);

bool revocations_cover(const struct revocations *revocations, const struct ticket *ticket);

/* Each adds one entry's line. */
void revocations_write_id(const char *id, struct buffer *text);
void revocations_write_holder(const char *holder, uint64_t until, struct buffer *text);
