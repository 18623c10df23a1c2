#include "cli/run/sources.h"

#include <stdlib.h>

static struct loaded_policy borrow(const struct loaded_policy *loaded)
{
    struct loaded_policy borrowed = *loaded;
    borrowed.policy = NULL;
    borrowed.arena = (struct arena){0};
    return borrowed;
}

void sources_begin(struct sources *sources, const struct loaded_policy *first)
{
    sources->in_force = borrow(first);
}

static void propose(struct sources *sources, struct loaded_policy *loaded)
{
    sources->arenas =
        resize_array(sources->arenas, sources->arena_count + 1, sizeof *sources->arenas);
    sources->arenas[sources->arena_count++] = loaded->arena;
    loaded->arena = (struct arena){0};
    sources->proposed = borrow(loaded);
}

static bool compile(struct loaded_policy *loaded, struct error *error)
{
    policy_free(loaded->policy);
    loaded->policy = policy_parse(&loaded->source, error);
    return loaded->policy != NULL;
}

bool sources_add_rules(struct sources *sources, const struct words *rules,
                       struct loaded_policy *loaded, struct error *error)
{
    *loaded = sources->in_force;
    struct policy_source *source = &loaded->source;
    struct slice *allow =
        arena_array(&loaded->arena, source->allow_count + rules->count, sizeof *allow);
    for (size_t i = 0; i < source->allow_count; i++)
        allow[i] = source->allow[i];
    for (size_t i = 0; i < rules->count; i++)
        allow[source->allow_count++] = arena_copy(&loaded->arena, slice_of(rules->items[i]));
    source->allow = allow;
    if (!compile(loaded, error))
        return false;
    propose(sources, loaded);
    return true;
}

bool sources_read_again(struct sources *sources, struct policy_options options,
                        struct loaded_policy *loaded, struct error *error)
{
    const struct policy_source *earlier = &sources->in_force.source;
    options.allow = (struct slice *)earlier->allow;
    options.allow_count = earlier->allow_count;
    if (!policy_load(&options, earlier->seed, loaded, error))
        return false;
    /* Placeholders derive from the name, which would change when the default file is first made. */
    if (!slice_equal(loaded->source.name, earlier->name)) {
        loaded->source.name = earlier->name;
        if (!compile(loaded, error))
            return false;
    }
    propose(sources, loaded);
    return true;
}

void sources_adopt(struct sources *sources)
{
    sources->in_force = sources->proposed;
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->arena_count; i++)
        arena_free(&sources->arenas[i]);
    free(sources->arenas);
    *sources = (struct sources){0};
}
