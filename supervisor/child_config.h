/* All that a new child is told and given. */
#pragma once

#include "supervisor/audit_log.h"
#include "supervisor/policy_registry.h"
#include "supervisor/supervisor.h"

struct child_config {
    const struct supervisor_options *options;
    struct audit_log *log; /* this and the next get a feed from each worker */
    struct approvals *approvals;
    struct policy_registry *registry;
    int verifier; /* the ticket keys and revocations; or -1 */
};

/* Up to CONTROL_START. */
MUST_CHECK bool child_config_send(const struct child_config *config, struct child *child,
                                  struct error *error);
/* For a session of this loader's policy: what it has in common with the broker. */
MUST_CHECK bool child_config_send_session(const struct child_config *config, struct child *child,
                                          const char *sandbox, const struct secret_loader *loader,
                                          struct error *error);
/* Once it is ready: gives it, and each of its peers that is ready too, new channels between them.
 */
MUST_CHECK bool child_config_join(struct policy_registry *registry, const struct child *child,
                                  unsigned workers, struct error *error);

/* A running CA process takes this too, and holds it until CONTROL_AUTHORITY_SWITCH. */
void child_config_send_authority(const struct authority_files *files, struct child *ca);
/* If the ports speak TLS. A running proxy takes it too, after a reload. */
void child_config_send_port_identity(const struct supervisor_options *options, struct child *proxy);
