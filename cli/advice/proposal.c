#include "cli/advice/proposal.h"

#include <stdlib.h>

#include "cli/advice/proposal_uses.h"
#include "config/preset.h"
#include "policy/decision.h"
#include "policy/suggestion.h"
#include "policy/telemetry.h"

static const struct path_fold for_reading = {.sibling_limit = 8, .pattern_limit = 12};
static const struct path_fold for_writing = {.sibling_limit = 16, .pattern_limit = 24};

struct proposal *proposal_new(void)
{
    struct proposal *proposal = allocate(sizeof *proposal);
    REQUIRE(preset_count <= COUNT_OF(proposal->presets));
    for (size_t i = 0; i < preset_count; i++) {
        struct slice name = slice_of(presets[i].name);
        struct policy_source source = {
            .name = name, .presets = &name, .preset_count = 1, .is_for_advice = true};
        struct error ignored;
        proposal->presets[i] = policy_parse(&source, &ignored);
    }
    return proposal;
}

void proposal_free(struct proposal *proposal)
{
    if (!proposal)
        return;
    for (size_t i = 0; i < proposal->use_count; i++) {
        path_fold_free(&proposal->uses[i].paths);
        free(proposal->uses[i].secrets);
    }
    for (size_t i = 0; i < proposal->name_count; i++) {
        free(proposal->names[i].service);
        free(proposal->names[i].name);
    }
    for (size_t i = 0; i < preset_count; i++)
        policy_free(proposal->presets[i]);
    free(proposal);
}

bool observation_read_destination(const struct observation *observation,
                                  struct destination *destination)
{
    enum scheme scheme = SCHEME_HTTPS;
    if (!observation->port || !scheme_parse(observation->scheme, &scheme) ||
        destination_parse(scheme, observation->host, destination) || destination->port_was_written)
        return false;
    destination->port = observation->port;
    return true;
}

/* What a rule must list. None if only a rule for every method would do. */
static method_set methods_needed(const struct observation *observation)
{
    return suggestion_methods(&(struct request){.method = observation->method,
                                                .has_body = observation->has_body,
                                                .is_websocket = observation->is_websocket});
}

/* Null if there is no room for another. */
static struct use *find_use(struct proposal *proposal, const struct destination *destination,
                            method_set methods, struct slice secrets)
{
    for (size_t i = 0; i < proposal->use_count; i++) {
        struct use *use = &proposal->uses[i];
        if (use->methods == methods && slice_is(secrets, use->secrets) &&
            destination_equal(&use->destination, destination))
            return use;
    }
    if (proposal->use_count == PROPOSAL_USE_LIMIT)
        return NULL;
    struct use *use = &proposal->uses[proposal->use_count++];
    *use = (struct use){
        .destination = *destination,
        .methods = methods,
        .secrets = format_string("%.*s", SLICE_PRINT(secrets)),
        .paths = methods & ~(method_set)METHODS_THAT_READ ? for_writing : for_reading,
        .presets = methods ? ~(preset_set)0 : 0,
    };
    return use;
}

static void narrow_presets(const struct proposal *proposal, struct use *use,
                           const struct observation *observation)
{
    /* No query is recorded. A push is still told from a fetch, by the POST that follows. */
    SCOPED(buffer_free) struct buffer target = {0};
    buffer_append(&target, observation->path);
    if (slice_ends_with(observation->path, SLICE("/info/refs")))
        buffer_append(&target, SLICE("?service=git-upload-pack"));

    struct request request = {
        .destination = &use->destination,
        .method = observation->method,
        .target = buffer_slice(&target),
        .has_body = observation->has_body,
        .is_websocket = observation->is_websocket,
    };
    for (size_t i = 0; i < preset_count; i++) {
        const struct policy *preset = proposal->presets[i];
        if (use->presets >> i & 1 && (!preset || policy_decide(preset, &request).refusal))
            use->presets &= ~((preset_set)1 << i);
    }
}

static bool are_names(struct slice secrets)
{
    bool valid = secrets.length <= (size_t)4 * SECRET_NAME_LIMIT;
    for (struct slice name; valid && secrets.length && slice_next(&secrets, ',', &name);)
        valid = is_environment_name(name);
    return valid;
}

void proposal_add(struct proposal *proposal, const struct observation *observation)
{
    struct destination destination;
    if (!observation_read_destination(observation, &destination) ||
        is_telemetry(&destination, observation->path) || !are_names(observation->secrets))
        return;
    proposal_add_operations(proposal, observation);

    /* A path that the audit record has cut short is far too long to be spelt. */
    SCOPED(buffer_free) struct buffer path = {0};
    bool is_spelt = !scheme_is_tunnel(destination.scheme) &&
                    suggestion_spell_path(observation->path, &path) &&
                    buffer_length(&path) <= FOLD_PATH_LIMIT;
    struct use *use = find_use(proposal, &destination, is_spelt ? methods_needed(observation) : 0,
                               observation->secrets);
    if (!use) {
        proposal->dropped++;
    } else if (!use->methods) {
        use->count++;
    } else {
        path_fold_add(&use->paths, buffer_slice(&path));
        narrow_presets(proposal, use, observation);
    }
}
