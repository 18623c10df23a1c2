/* The inside of a proposal, which proposal.c gathers and proposal_yaml.c writes out. */
#pragma once

#include "cli/advice/path_fold.h"
#include "cli/advice/proposal.h"
#include "policy/decision.h"
#include "policy/method.h"
#include "policy/operation.h"

/* Bit N stands for presets[N]. */
typedef uint64_t preset_set;

/* Each method's paths are folded apart, so that many reads do not widen one write. */
struct use {
    struct destination destination;
    method_set methods; /* none for the requests that no narrow rule can spell */
    char *secrets;      /* as in the observation */
    struct path_fold paths;
    preset_set presets; /* that allow every one of them */
    uint64_t count;
};

/* A name for one of a service's lists. Both texts are in YAML's quotes. */
struct listed_name {
    enum operation_kind kind;
    char *service;
    char *name; /* empty to list only the service */
};

struct proposal {
    struct use uses[PROPOSAL_USE_LIMIT];
    size_t use_count;
    uint64_t dropped;
    struct listed_name names[PROPOSAL_OPERATION_LIMIT];
    size_t name_count;
    uint64_t names_left_out;
    struct policy *presets[8 * sizeof(preset_set)]; /* null for one that needs a host */
};

MUST_CHECK bool observation_read_destination(const struct observation *observation,
                                             struct destination *destination);
/* Adds the keys git, mcp and server_tools. */
void proposal_write_operations(struct proposal *proposal, struct buffer *yaml);
