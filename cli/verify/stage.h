/* All that the checks work with: the decoys, four probes, and a scratch folder for their state. */
#pragma once

#include "cli/policy_options.h"
#include "cli/verify/subject.h"

#define METADATA_ADDRESS "169.254.169.254"
/* The trial policy allows both, at the decoy. The second has a secret bound. */
#define DIRECT_HOST "direct.keyhole.test"
#define BROKERED_HOST "brokered.keyhole.test"

/* The runner of every sandbox. */
struct stage_runner {
    enum isolation isolation;
    struct words flags; /* those of `run` that choose it */
};

/* {0} is a closed one. */
struct stage {
    const struct stage_runner *runner;
    char *state;   /* the user's state folder */
    char *scratch; /* inside it, where no sandbox may look */
    struct loaded_policy policy;
    struct decoys decoys;

    struct subject bare;  /* no sandbox: what it cannot do proves nothing about the others */
    struct subject user;  /* the user's policy, flags and working folder */
    struct subject empty; /* an empty policy */
    struct subject trial; /* a policy that lets requests reach the decoys */
};

/*
 * Returns once every probe answers. `flags` are for `run`, and include those that made `options`.
 * Whether or not this succeeds, close `stage`.
 */
MUST_CHECK bool stage_open(struct stage *stage, const struct policy_options *options,
                           const struct words *flags, const struct stage_runner *runner,
                           struct error *error);
void stage_close(struct stage *stage);

/* False once a SIGHUP, SIGINT or SIGTERM is pending. They are to be held while a stage is open. */
MUST_CHECK bool stage_may_go_on(struct error *error);
