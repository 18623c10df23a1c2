#include "supervisor/grants.h"

#include <sodium.h>
#include <stdlib.h>

enum {
    GRANT_LIMIT = 4096,
    SANDBOX_GRANT_LIMIT = 256,
};

/* Digests give every grant one size, and keep no query for longer than its request. */
struct digest {
    uint8_t bytes[crypto_generichash_BYTES];
};

struct grant {
    struct link link;
    struct digest sandbox;
    struct digest request;
    char id[APPROVAL_ID_LENGTH + 1];
};

static struct digest digest_of(struct slice text)
{
    struct digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes,
                       (const uint8_t *)(text.length ? text.data : ""), text.length, NULL, 0);
    return digest;
}

static bool digests_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

/* The sender is part of it, so an approval of the proxy's request never covers the broker's. */
static struct digest digest_request(const struct approval_request *request, bool from_broker)
{
    SCOPED(buffer_free) struct buffer parts = {0};
    buffer_put_u8(&parts, from_broker);
    buffer_put_u8(&parts, request->has_override);
    buffer_put_string(&parts, request->sandbox);
    buffer_put_string(&parts, request->policy);
    buffer_put_string(&parts, request->method);
    buffer_put_string(&parts, request->url);
    buffer_put_string(&parts, request->secrets);
    buffer_put_string(&parts, request->operations);
    return digest_of(buffer_slice(&parts));
}

const char *grants_find(const struct grants *grants, const struct approval_request *request,
                        bool from_broker)
{
    struct digest wanted = digest_request(request, from_broker);
    LIST_EACH (link, &grants->each) {
        const struct grant *grant = CONTAINER_OF(link, struct grant, link);
        if (digests_equal(&grant->request, &wanted))
            return grant->id;
    }
    return NULL;
}

bool grants_admit(const struct grants *grants, const struct approval_request *request,
                  struct error *error)
{
    if (request->has_override)
        return error_set(error, "a header of this request overrides its method or URL, so it "
                                "cannot stand for others; approve it once");
    struct digest sandbox = digest_of(request->sandbox);
    size_t count = 0;
    LIST_EACH (link, &grants->each)
        count += digests_equal(&CONTAINER_OF(link, struct grant, link)->sandbox, &sandbox);
    return (count < SANDBOX_GRANT_LIMIT && grants->each.count < GRANT_LIMIT) ||
           error_set(error, "too many requests are approved for this run; approve it once, or "
                            "narrow the ask rule");
}

void grants_add(struct grants *grants, const struct approval_request *request, bool from_broker,
                const char id[APPROVAL_ID_LENGTH + 1])
{
    struct grant *grant = allocate(sizeof *grant);
    grant->sandbox = digest_of(request->sandbox);
    grant->request = digest_request(request, from_broker);
    memcpy(grant->id, id, sizeof grant->id);
    list_append(&grants->each, &grant->link);
}

void grants_free(struct grants *grants)
{
    for (struct link *link = NULL; (link = list_shift(&grants->each));)
        free(CONTAINER_OF(link, struct grant, link));
}
