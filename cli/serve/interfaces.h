/* `serve --gateway IFACE[=POLICY]`: the interfaces that it guards, and the policy of each. */
#pragma once

#include <net/if.h>

#include "cli/arguments.h"
#include "supervisor/supervisor.h"

#define INTERFACE_LIMIT 64

#define INTERFACES_HELP                                                                            \
    "  --gateway IFACE[=POLICY]\n"                                                                 \
    "                       be the only way out for what is behind this interface, until\n"        \
    "                       `keyhole gateway remove IFACE`; needs nftables and CAP_NET_ADMIN.\n"   \
    "                       POLICY is one of --policies (default: IFACE); may be repeated\n"

/* {0} is no flags. */
struct interfaces {
    size_t count;
    struct guarded_interface {
        char name[IF_NAMESIZE];
        const char *policy; /* null for the default one */
        struct diversion *diversion;
    } each[INTERFACE_LIMIT];
    struct gate_plan gates[INTERFACE_LIMIT];
};

/* False if the current flag is another one. */
bool interfaces_take(struct interfaces *interfaces, struct arguments *arguments);
/* Once all flags are read. `has_folder` is for --policies. */
void interfaces_check(struct interfaces *interfaces, bool has_folder,
                      const struct arguments *arguments);

/* Finds each one's policy in the first set, which must outlive this. Changes nothing outside. */
MUST_CHECK bool interfaces_bind(struct interfaces *interfaces, const struct policy_set *policies,
                                struct error *error);
/* Then installs the tables, and adds the gates to `options`. Close it in any case. */
MUST_CHECK bool interfaces_open(struct interfaces *interfaces, struct supervisor_options *options,
                                struct error *error);
void interfaces_announce(const struct interfaces *interfaces);
/* Whether reloaded policies can serve. `caveats` gets what of them cannot apply. */
MUST_CHECK bool interfaces_review(const struct interfaces *interfaces,
                                  const struct policy_set *policies, struct words *caveats,
                                  struct error *error);
/* So that new clients are refused at once, and do not wait in the backlog. */
void interfaces_stop_listening(const struct interfaces *interfaces);
void interfaces_close(struct interfaces *interfaces);
