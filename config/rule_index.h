/*
 * A policy's rules and opened address ranges, by host. Finding those for a host costs one look-up
 * per label, however many there are.
 */
#pragma once

#include "config/rule.h"
#include "lib/base/table.h"

/* A range that upstream.private opens for a host pattern. */
struct opening {
    struct host_pattern host;
    struct address_range range;
    struct position position;
    const struct opening *next;
};

/* All that is written for one host pattern. */
struct host_entry {
    const struct rule *rules;
    const struct opening *openings;
};

/* {0} is empty. Rules, openings and entries live in the policy's arena. */
struct rule_index {
    struct table exact;
    struct table below;
    struct host_entry any;
    const struct rule *first_written;
    struct rule *last_written;
    struct slice *tcp_hosts; /* those that tcp:// rules allow, each once */
    size_t tcp_host_count;
};

/* The entries that cover one host, the most specific first. */
struct host_entries {
    const struct host_entry *items[HOST_LIMIT / 2 + 2];
    size_t count;
    size_t allowing_count; /* the rules of later entries may refuse this host, but not allow it */
};

void rule_index_add(struct rule_index *index, struct arena *arena, struct rule *rule);
void rule_index_open(struct rule_index *index, struct arena *arena, struct opening *opening);
void rule_index_find(const struct rule_index *index, const struct destination *destination,
                     struct host_entries *entries);
void rule_index_free(struct rule_index *index);

/* A cursor over the rules that cover a host. Set `entries`; the rest starts as zero. */
struct rule_cursor {
    const struct host_entries *entries;
    size_t next_entry;
    const struct rule *next_rule;
};

/* Null at the end. */
const struct rule *rule_cursor_next(struct rule_cursor *cursor);
