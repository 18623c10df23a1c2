#include "policy/rule_index.h"

static struct host_entry *entry_for(struct rule_index *index, struct arena *arena,
                                    const struct host_pattern *host)
{
    if (host->kind == HOST_ANY)
        return &index->any;
    struct table *table = host->kind == HOST_EXACT ? &index->exact : &index->below;
    struct host_entry *entry = table_get(table, host->name);
    if (!entry) {
        entry = arena_array(arena, 1, sizeof *entry);
        table_put(table, host->name, entry);
    }
    return entry;
}

static struct rule_group *group_for(struct rule_index *index, struct arena *arena,
                                    struct host_entry *entry, const struct rule *rule)
{
    uintptr_t parts[] = {(uintptr_t)entry, rule->effect, rule->any_scheme, rule->scheme,
                         rule->port};
    struct slice key = slice_bytes(parts, sizeof parts);
    struct rule_group *group = table_get(&index->groups, key);
    if (!group) {
        group = arena_array(arena, 1, sizeof *group);
        *group = (struct rule_group){.first = rule, .next = entry->groups};
        entry->groups = group;
        table_put(&index->groups, arena_copy(arena, key), group);
    }
    return group;
}

static void join_group(struct rule_index *index, struct arena *arena, struct rule_group *group,
                       struct rule *rule)
{
    rule->group = group;
    group->has_narrowed_rules |= rule_is_narrowed(rule);
    if (rule_has_path(rule)) {
        group->has_path_rules = true;
        group->oddities |= rule->path.oddities;
        path_tree_add(&group->paths, &index->branches, arena, rule);
    } else {
        rule->next_without_path = group->without_path;
        group->without_path = rule;
    }
}

void rule_index_add(struct rule_index *index, struct arena *arena, struct rule *rule)
{
    struct host_entry *entry = entry_for(index, arena, &rule->host);
    join_group(index, arena, group_for(index, arena, entry, rule), rule);
    rule->next_for_host = entry->rules;
    entry->rules = rule;
    *(index->last_written ? &index->last_written->next_written : &index->first_written) = rule;
    index->last_written = rule;
}

void rule_bind(struct rule *rule, secret_set secret)
{
    rule->secret = secret;
    rule->group->bound |= secret;
}

void rule_index_add_range(struct rule_index *index, struct arena *arena,
                          struct private_range *opened)
{
    struct host_entry *entry = entry_for(index, arena, &opened->host);
    opened->next = entry->private_ranges;
    entry->private_ranges = opened;
    opened->next_in_index = index->private_ranges;
    index->private_ranges = opened;
}

static void add_found(struct host_entries *entries, const struct host_entry *entry)
{
    if (entry) {
        REQUIRE(entries->count < COUNT_OF(entries->items));
        entries->items[entries->count++] = entry;
    }
}

static void find_for_literal(const struct rule_index *index, const struct address *address,
                             struct host_entries *entries)
{
    entries->allowing_count = entries->count + (address_classify(address) == ADDRESS_PUBLIC);
    add_found(entries, &index->any);

    /* Wrapping a denied IPv4 address in IPv6 reaches the same machine. */
    struct address inner = address_unwrap(address);
    char text[ADDRESS_TEXT_SIZE];
    if (inner.family != address->family)
        add_found(entries, table_get(&index->exact, address_format(&inner, text)));
}

void rule_index_find(const struct rule_index *index, const struct destination *destination,
                     struct host_entries *entries)
{
    struct slice name = destination_host(destination);
    entries->count = 0;
    add_found(entries, table_get(&index->exact, name));
    if (destination->address.family != ADDRESS_NONE) {
        find_for_literal(index, &destination->address, entries);
        return;
    }
    struct slice label;
    while (slice_cut(name, '.', &label, &name))
        add_found(entries, table_get(&index->below, name));
    add_found(entries, &index->any);
    entries->allowing_count = entries->count;
}

/* For a rule of the entry before `next_entry`. */
static bool applies(const struct rule *rule, const struct host_entries *entries, size_t next_entry)
{
    return rule->effect != EFFECT_ALLOW || next_entry <= entries->allowing_count;
}

const struct rule_group *group_cursor_next(struct group_cursor *cursor)
{
    for (;;) {
        const struct rule_group *group = cursor->next_group;
        if (group) {
            cursor->next_group = group->next;
            if (applies(group->first, cursor->entries, cursor->next_entry))
                return group;
        } else if (cursor->next_entry < cursor->entries->count) {
            cursor->next_group = cursor->entries->items[cursor->next_entry++]->groups;
        } else {
            return NULL;
        }
    }
}

const struct rule *rule_cursor_next(struct rule_cursor *cursor)
{
    for (;;) {
        const struct rule *rule = cursor->next_rule;
        if (rule) {
            cursor->next_rule = rule->next_for_host;
            if (applies(rule, cursor->entries, cursor->next_entry))
                return rule;
        } else if (cursor->next_entry < cursor->entries->count) {
            cursor->next_rule = cursor->entries->items[cursor->next_entry++]->rules;
        } else {
            return NULL;
        }
    }
}

void rule_index_free(struct rule_index *index)
{
    table_free(&index->exact);
    table_free(&index->below);
    table_free(&index->groups);
    table_free(&index->branches);
}
