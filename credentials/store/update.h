/* The store as a whole, and changes to it. Each change is locked, atomic and durable. */
#pragma once

#include "credentials/store/format.h"

/* The file as it was at one moment. {0} is empty. */
struct store_snapshot {
    bool exists;
    struct buffer bytes;
    struct store_contents contents;
};

struct store_change {
    struct slice name;
    struct slice value;
    bool replaced; /* set by store_write_entries() */
};

/* Takes no lock and writes nothing. A missing store is no error. Free it whatever the result. */
MUST_CHECK bool store_snapshot_take(const char *state_folder, struct store_snapshot *snapshot,
                                    struct error *error);
void store_snapshot_free(struct store_snapshot *snapshot);

/* These two only read their descriptor, so they work under confinement. */
MUST_CHECK bool store_snapshot_read(int store, struct store_snapshot *snapshot,
                                    struct error *error);
MUST_CHECK bool store_snapshot_decrypt(const struct store_snapshot *snapshot, int key,
                                       struct slice name, struct buffer *value,
                                       struct error *error);

/* Makes an empty store unless there is one, which `existed` then says. */
MUST_CHECK bool store_create(const char *state_folder, enum store_key_source source,
                             struct slice credential, bool *existed, struct error *error);

MUST_CHECK bool store_check_value(struct slice value, struct error *error);
/* All of them or none. `key` is from store_open_key(). */
MUST_CHECK bool store_write_entries(const char *state_folder, int key, struct store_change *changes,
                                    size_t count, struct error *error);
/* Sets disk space aside, which the next change of that entry alone uses up. */
MUST_CHECK bool store_reserve(const char *state_folder, struct slice name, struct error *error);
MUST_CHECK bool store_remove_entry(const char *state_folder, struct slice name,
                                   struct error *error);
