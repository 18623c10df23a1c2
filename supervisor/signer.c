#include "supervisor/signer.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/file.h"
#include "supervisor/child.h"
#include "supervisor/executables.h"

enum {
    LIFETIME = 15 * 60 * 1000, /* milliseconds; an ssh-agent may wait for its user to confirm */
};

int signer_connect_agent(struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct slice path = slice_of(getenv("SSH_AUTH_SOCK"));
    if (!path.length || !slice_to_string(path, address.sun_path, sizeof address.sun_path)) {
        error_format(error, "SSH_AUTH_SOCK names no ssh-agent; start one and run ssh-add, or give "
                            "the key as a \"file\"");
        return -1;
    }
    int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (agent < 0 || connect(agent, (struct sockaddr *)&address, sizeof address) < 0) {
        error_format_system(error, "no ssh-agent answers at %s", address.sun_path);
        error_format(error, "%s; start one and run ssh-add, or correct SSH_AUTH_SOCK",
                     error->message);
        descriptor_close(&agent);
    }
    return agent;
}

static void start(struct helper *helper, const struct secret *secret, int source, const char *user,
                  int session, uint32_t timeout)
{
    bool is_agent = secret->source == SOURCE_AGENT;
    struct process_plan plan = {
        .arguments = (const char *[]){"keyhole-signer", is_agent ? "agent" : "key",
                                      is_agent ? secret->agent_key : "", user, NULL},
        .descriptors = {source, [3] = session},
        .descriptor_count = 4,
    };
    executables_fill_plan(&plan);
    helper_start(helper, &plan, true, timeout);
}

void signer_check(struct helper *helper, const struct secret *secret, int source)
{
    start(helper, secret, source, "", -1, secret->timeout);
}

int signer_start(struct helper *helper, const struct secret *secret, int source,
                 const struct session_target *target)
{
    struct error error;
    int pair[2];
    /* Two signers cannot share a connection. */
    bool is_agent = secret->source == SOURCE_AGENT;
    SCOPED_DESCRIPTOR agent = is_agent ? signer_connect_agent(&error) : -1;
    if ((is_agent && agent < 0) || !child_make_pair(SOCK_STREAM, pair, &error)) {
        helper->done(helper, -1, &error);
        return -1;
    }
    start(helper, secret, is_agent ? agent : source,
          destination_signs_for_git(&target->destination) ? "" : target->user.data, pair[1],
          LIFETIME);
    descriptor_close(&pair[1]);
    return pair[0];
}
