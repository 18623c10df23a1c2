/* What the state folder gives to `serve`, and to the commands that set up its clients. */
#pragma once

#include "ca/authority.h"
#include "config/policy.h"

#define DEFAULT_LISTEN "127.0.0.1:3128"

struct installation {
    char *state;
    uint8_t seed[POLICY_SEED_SIZE];
    struct authority_files authority;
};

/* Makes what is missing. Whether or not this succeeds, close `installation`. */
MUST_CHECK bool installation_open(struct installation *installation, struct error *error);
void installation_close(struct installation *installation);
