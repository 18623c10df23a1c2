#include "connector/surroundings.h"

bool surroundings_open(struct surroundings *surroundings, struct loop *loop,
                       const struct policy *policy, struct error *error)
{
    *surroundings = (struct surroundings){.loop = loop};
    if (own_addresses_read(&surroundings->own, error))
        surroundings->resolver = resolver_new(loop, policy, error);
    return surroundings->resolver != NULL;
}

void surroundings_close(struct surroundings *surroundings)
{
    resolver_free(surroundings->resolver);
    own_addresses_free(&surroundings->own);
    *surroundings = (struct surroundings){0};
}
