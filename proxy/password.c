#include "proxy/password.h"

#include "lib/base/encoding.h"
#include "proxy/exchange.h"
#include "worker/tenant.h"

/* RFC 7617 section 2. The password points into `decoded`. */
static struct failure read_basic(struct slice credentials, struct buffer *decoded,
                                 struct slice *password)
{
    struct slice scheme;
    struct slice user;
    if (credentials.length == 0)
        return failure_of(REFUSAL_TICKET_REQUIRED, "it has no Proxy-Authorization, or several");
    slice_cut(credentials, ' ', &scheme, &credentials);
    if (!slice_equal_fold(scheme, SLICE("Basic")) ||
        !decode_base64(decoded, slice_trim(credentials)))
        return failure_of(REFUSAL_TICKET_REQUIRED, "its Proxy-Authorization is not Basic");
    slice_cut(buffer_slice(decoded), ':', &user, password);
    if (password->length == 0)
        return failure_of(REFUSAL_TICKET_REQUIRED, "it has a user name and no password");
    return (struct failure){0};
}

/* Takes the reference to `tenant`. */
static bool conclude(struct worker *worker, struct route *route, struct tenant *tenant,
                     struct failure failure, struct http_end *client, struct http_head *head)
{
    if (!failure.refusal) {
        tenant_release(route->tenant);
        route->tenant = tenant;
        return true;
    }
    struct route refused = *route;
    refused.tenant = tenant;
    proxy_exchange_turn_away(worker, &refused, client, head, failure);
    tenant_release(tenant);
    return false;
}

bool password_admit_request(struct worker *worker, struct route *route, struct slice credentials,
                            struct http_end *client, struct http_head *head)
{
    struct buffer decoded = {0};
    struct slice password = {0};
    struct tenant *tenant = NULL;
    struct failure failure = read_basic(credentials, &decoded, &password);
    if (!failure.refusal)
        failure = ticket_cache_admit(worker, password, &tenant);
    buffer_free(&decoded);
    return conclude(worker, route, tenant, failure, client, head);
}

bool password_admit_socks(struct worker *worker, struct route *route, struct slice password)
{
    struct tenant *tenant = NULL;
    struct failure failure = ticket_cache_admit(worker, password, &tenant);
    return conclude(worker, route, tenant, failure, NULL, NULL);
}
