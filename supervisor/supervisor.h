/*
 * Starts the proxy and the broker, gives them their descriptors, restarts one that dies, and writes
 * the audit log. It opens secrets' files and the CA key, and reads neither.
 *
 * The child processes run in a process group of their own and die with this process. The supervisor
 * waits for them by pidfd, so the caller may have other children. It prints nothing itself.
 */
#pragma once

#include "credentials/ca/authority.h"
#include "ipc/admission.h"
#include "ipc/audit_record.h"
#include "ipc/control.h"
#include "ipc/listener.h"
#include "lib/base/words.h"
#include "lib/net/loop.h"
#include "supervisor/approvals.h"
#include "supervisor/audit_file.h"
#include "supervisor/monitor/metrics.h"
#include "supervisor/policy_loader.h"
#include "supervisor/store_reader.h"

/* An interface whose traffic is diverted to these sockets: see worker/gate.h. */
struct gate_plan {
    const char *sandbox; /* null for the instance's own name and its default policy */
    const struct loaded_policy *policy; /* in the first set */
    int traffic;
    int traffic_ipv6; /* or -1 */
    int dns_udp;
    int dns_tcp;
};

/* To open a port of the sandbox on the host, or to close that port of the host. */
struct publish_request {
    struct port_mapping mapping;
    bool is_closing;
    const struct audit_actor *by; /* null at the start of a run */
};

/* All that this points to stays the caller's, and outlives the supervisor. */
struct supervisor_options {
    struct policy_set policies;
    struct authority_files *authority; /* a reload may put another in its place */
    const struct listener *listeners;
    size_t listener_count;
    const struct admission *admission; /* or null */
    const int *port_identity; /* or null; `on_reload_ended` may put another descriptor there */
    struct address gateway;   /* what the DNS stub answers; unset without one */
    const char *sandbox;      /* the name in audit records */
    const struct running_sandbox *running; /* under `run`: see control/running.h; or null */
    const struct gate_plan *gates;
    size_t gate_count;
    const char *revocations;        /* an absolute path, if clients need tickets; or null */
    const char *const *ticket_keys; /* with that: the files of public keys */
    size_t ticket_key_count;
    const char *refs_file;   /* where the refs that pushes create are kept; or null */
    const int *login_output; /* under `login`: the broker's socket to the saver; or null */
    struct audit_file *audit;
    struct metrics *metrics; /* or null */
    unsigned workers;
    unsigned tenant_connections; /* the cap for each; 0 unless there are several tenants */
    size_t memory;               /* the budget of --memory, or 0 for the default */
    bool has_policy_folder;      /* the policies are those of a folder, and share its count files */
    bool may_lack_state;  /* with no state folder to write to, limits are counted in memory */
    bool without_secrets; /* no source is opened or run, so no secret is ever available */
    /* Or null. If the caller has unlocked the store already, nobody is asked a second time. */
    const struct store_access *store;

    /* Loads the policies anew, into an empty set. `caveats` says what of them cannot apply. */
    bool (*load)(void *context, struct policy_set *policies, struct words *caveats,
                 struct error *error);
    void (*on_notice)(void *context, const char *text); /* for the operator; not yet escaped */
    /* Each may be null. */
    /* As `load`, but of the policy in force with more allow rules. */
    bool (*add_rules)(void *context, const struct words *rules, struct policy_set *policies,
                      struct words *caveats, struct error *error);
    /* The file in which such rules may be saved, for the caller to free; or null. */
    char *(*find_policy_file)(void *context, struct error *error);
    bool (*open_authority)(void *context, struct authority_files *files, struct words *caveats,
                           struct error *error);
    bool (*publish)(void *context, const struct publish_request *request, struct error *error);
    void (*on_reload_begun)(void *context);
    void (*on_reload_ended)(void *context, bool succeeded);
    void (*on_record)(void *context, const struct audit_record *record);
    void *context;
};

void supervisor_notice(const struct supervisor_options *options, const char *format, ...)
    PRINTF_LIKE(2, 3);

struct supervisor;

/* Runs the loop until the proxy and the broker are confined and ready. On failure, none is left
 * running. */
MUST_CHECK struct supervisor *
supervisor_start(struct loop *loop, const struct supervisor_options *options, struct error *error);

/* Null while a new request would be served; otherwise a fixed clause. */
const char *supervisor_why_unready(const struct supervisor *supervisor);

/* Ahead of a stop: all is still served, but clients are asked not to use a connection again. */
void supervisor_withdraw(struct supervisor *supervisor);

/* The requests that wait for the operator. It goes with the supervisor. */
struct approvals *supervisor_approvals(struct supervisor *supervisor);

/* It goes with the supervisor too. */
struct audit_log *supervisor_log(struct supervisor *supervisor);

/* Somebody who wants a reload. It lives in its owner, who may remove the link to stop waiting. */
struct reload_wait {
    struct link link;
    struct audit_actor by;       /* for the audit log, which gets a line for each wait */
    const struct words *rules;   /* to add in place of reading the policy; or null */
    bool bad_policy;             /* for `done`: the problem is in the policy's text */
    const struct words *caveats; /* for `done`: from `load`; none after a failure */
    /* `problem` is null if the new policies are in force; otherwise the old ones still are. */
    void (*done)(struct reload_wait *wait, const struct error *problem);
};

/* Reads the policies again, after any reload that is under way. Never calls back before it returns.
 */
void supervisor_reload(struct supervisor *supervisor, struct reload_wait *wait);

/*
 * Reads the revocations now, whatever a reload is doing. Unless that fails, `done` follows once no
 * child process accepts what they revoke. Never calls back before it returns.
 */
MUST_CHECK bool supervisor_read_revocations(struct supervisor *supervisor, struct reload_wait *wait,
                                            struct error *error);

/*
 * Stops accepting and gives open exchanges `grace` milliseconds. Runs the loop until the child
 * processes have gone and all records are written, and frees the supervisor. Takes null. False,
 * after a notice, if records may be missing from the log.
 */
bool supervisor_stop(struct supervisor *supervisor, uint32_t grace);
