/* c-ares on our loop: asks the policy's resolvers, or resolv.conf's, for exactly the name given. */
#pragma once

#include "lib/net/address_set.h"
#include "lib/net/loop.h"
#include "policy/policy.h"

struct dns_client;

/* From best to worst. */
enum dns_status {
    DNS_ANSWERED, /* perhaps with no address */
    DNS_NO_SUCH_NAME,
    DNS_FAILED,
    DNS_SILENT,
    DNS_OVERLOADED,
    DNS_INTERRUPTED, /* by dns_client_set_servers() */
};

struct dns_reply {
    enum dns_status status;
    struct address_set addresses;
    uint32_t ttl; /* with addresses: the shortest on the way to them, in seconds */
};

/* Lives in its owner, who sets both members. It cannot be cancelled. */
struct dns_question {
    enum address_family family;
    void (*replied)(struct dns_question *question, const struct dns_reply *reply);
};

/* Reads system files, so it comes before confinement. */
MUST_CHECK struct dns_client *dns_client_new(struct loop *loop, const struct policy *policy,
                                             struct error *error);
/* Open questions fail first. Takes null. */
void dns_client_free(struct dns_client *client);

/* Open questions end first, as DNS_INTERRUPTED. */
void dns_client_set_servers(struct dns_client *client, const struct endpoint *servers,
                            size_t count);

/* Calls back once, perhaps before it returns. The callback must not call into the client. */
void dns_client_ask(struct dns_client *client, const char *name, struct dns_question *question);
