/* Early records whose final record has not been read yet, in bounded memory. {0} is empty. */
#pragma once

#include "cli/log/entry.h"
#include "lib/base/list.h"
#include "lib/base/table.h"

struct unfinished {
    struct table by_id;
    struct list by_age;
    size_t size;
    struct early_record *taken;
    struct buffer scratch;
};

/* Keeps a copy. False if it has no id, or that of a record here which it does not update. */
bool unfinished_add(struct unfinished *unfinished, const struct entry *early);
bool unfinished_is_full(const struct unfinished *unfinished);

/* Each is false if there is none. What it gives is valid until the next call. */
bool unfinished_take_for(struct unfinished *unfinished, const struct entry *final,
                         struct entry *early);
bool unfinished_take_oldest(struct unfinished *unfinished, struct entry *early);

void unfinished_free(struct unfinished *unfinished);
