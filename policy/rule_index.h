/*
 * A policy's rules and opened address ranges, by host. Finding those for a host costs one look-up
 * per label, however many there are.
 */
#pragma once

#include "policy/path_tree.h"

/* A range that upstream.private opens for a host pattern. */
struct private_range {
    struct host_pattern host;
    struct address_range range;
    struct position position;
    const struct private_range *next; /* for its host */
    const struct private_range *next_in_index;
};

/*
 * The rules that agree in effect, host pattern, scheme and port, with all that a decision needs to
 * know of those that it does not visit.
 */
struct rule_group {
    const struct rule *first; /* any rule of the group, to read those four from */
    secret_set bound;
    bool has_narrowed_rules;
    bool has_path_rules;
    unsigned oddities; /* of the patterns */
    const struct rule *without_path;
    struct path_node paths;
    const struct rule_group *next;
};

/* All that is written for one host pattern. */
struct host_entry {
    const struct rule *rules;
    const struct rule_group *groups;
    const struct private_range *private_ranges;
};

/* {0} is empty. Rules, private_ranges and entries live in the policy's arena. */
struct rule_index {
    struct table exact;
    struct table below;
    struct host_entry any;
    struct table groups;
    struct table branches; /* of every group's `paths` */
    const struct rule *first_written;
    struct rule *last_written;
    const struct private_range *private_ranges;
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
/* Makes a rule that has been added one of a secret's `to` rules. */
void rule_bind(struct rule *rule, secret_set secret);
void rule_index_add_range(struct rule_index *index, struct arena *arena,
                          struct private_range *opened);
void rule_index_find(const struct rule_index *index, const struct destination *destination,
                     struct host_entries *entries);
void rule_index_free(struct rule_index *index);

/* Cursors over all that covers a host. Set `entries`; the rest starts as zero. */
struct rule_cursor {
    const struct host_entries *entries;
    size_t next_entry;
    const struct rule *next_rule;
};

struct group_cursor {
    const struct host_entries *entries;
    size_t next_entry;
    const struct rule_group *next_group;
};

/* Null at the end. */
const struct rule_group *group_cursor_next(struct group_cursor *cursor);
const struct rule *rule_cursor_next(struct rule_cursor *cursor);
