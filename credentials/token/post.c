/* One request to a token endpoint, from the fetcher. */
#include "credentials/token/fetcher.h"
#include "credentials/token/helper.h"
#include "lib/base/confine.h"
#include "lib/net/bundle.h"
#include "lib/net/tls.h"
#include "worker/upstream.h"

enum {
    REPLY_LIMIT = 8 * 1024 * 1024, /* GitHub describes each repository at length */
};

struct post {
    struct http_end end;
    struct url url;
    struct upstream_report report;
    unsigned status;
    uint32_t retry_after;
    struct buffer body;
    bool finished;
    struct error *error;
};

static struct post *post_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct post, end);
}

static void on_head(struct http_end *end, struct http_head *head)
{
    post_of(end)->status = head->status;
    for (size_t i = 0; head->status >= 400 && i < head->fields.count; i++) {
        if (slice_equal_fold(head->fields.items[i].name, SLICE("Retry-After")))
            post_of(end)->retry_after = token_retry_after(head->fields.items[i].value, time(NULL));
    }
}

static void on_data(struct http_end *end, struct slice data)
{
    struct post *post = post_of(end);
    if (buffer_length(&post->body) + data.length <= REPLY_LIMIT) {
        buffer_append(&post->body, data);
        return;
    }
    error_format(post->error, "the reply is larger than %d bytes", REPLY_LIMIT);
    http_close(end, (struct failure){0});
}

static void on_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    post_of(end)->finished = true;
    http_close(end, (struct failure){0});
}

static void on_flow(struct http_end *end)
{
    (void)end;
}

static void on_closed(struct http_end *end, struct failure failure)
{
    enum refusal refusal = failure.refusal ? failure.refusal : REFUSAL_CONNECT_FAILED;
    struct slice why = failure.detail.length ? failure.detail : slice_of(refusal_meaning(refusal));
    error_format(post_of(end)->error, "%s: %.*s", refusal_code(refusal), SLICE_PRINT(why));
}

static void send_request(struct post *post, bool is_github, const struct grant_request *request)
{
    SCOPED(buffer_free) struct buffer authority = {0};
    SCOPED(buffer_free) struct buffer target = {0};
    destination_write_authority(&post->url.destination, &authority);
    if (!slice_starts_with(post->url.target, SLICE("/")))
        buffer_put_u8(&target, '/');
    buffer_append(&target, post->url.target);

    const char *type = is_github ? "application/json" : "application/x-www-form-urlencoded";
    const char *accept = is_github ? "application/vnd.github+json" : "application/json";
    struct http_field fields[] = {
        http_field_make(SLICE("User-Agent"), SLICE("keyhole")),
        http_field_make(SLICE("Accept"), slice_of(accept)),
        http_field_make(SLICE("Accept-Encoding"), SLICE("identity")),
        http_field_make(SLICE("Content-Type"), slice_of(type)),
        http_field_make(SLICE("Authorization"), buffer_slice(&request->authorization)),
    };
    struct http_head head = {
        .method = SLICE("POST"),
        .authority = buffer_slice(&authority),
        .target = buffer_slice(&target),
        .fields = {fields, COUNT_OF(fields) - (buffer_length(&request->authorization) ? 0 : 1)},
        .has_body = true,
        .length = buffer_length(&request->body),
    };
    http_send_head(&post->end, &head);
    http_send_data(&post->end, buffer_slice(&request->body));
    http_send_finish(&post->end, &(struct http_fields){0});
}

bool post_confined(const struct policy *policy, enum token_grant grant,
                   const struct grant_request *request, struct tokens *tokens, struct error *error)
{
    static const struct http_handlers handlers = {on_head, on_data, on_finish, on_flow, on_closed};
    struct post post = {.end.handlers = &handlers, .error = error};
    REQUIRE(token_url_parse(buffer_slice(&request->url), &post.url));
    struct loop *loop = loop_new(error);
    if (!loop)
        return false;

    SCOPED(buffer_free) struct buffer roots = {0};
    SSL_CTX *tls = bundle_read_system(&roots, error)
                       ? tls_origin_context_new(buffer_slice(&roots), policy->roots, error)
                       : NULL;
    confine_network(false);
    bool ok = tls && confine_privileges(error) && confine_system_calls(CONFINE_KEY_HOLDER, error);
    if (ok) {
        struct connect_client connector = {loop, .is_final = true};
        connect_client_attach(&connector, TOKEN_CONNECT_DESCRIPTOR);
        struct upstream *upstream = upstream_new(&connector, policy, tls);
        http_link(&post.end, upstream_open(upstream, &post.url.destination, &post.report));
        send_request(&post, grant == GRANT_GITHUB_APP, request);
        while (post.end.peer)
            loop_turn(loop);
        connect_client_detach(&connector);
        upstream_free(upstream);
        tokens->retry_after = post.retry_after;
        ok = (post.finished && token_reply_read(grant, post.status, buffer_slice(&post.body),
                                                time(NULL), tokens, error)) ||
             error_wrap(error, "the token endpoint at %s", post.url.destination.host);
    }
    buffer_free(&post.body);

    loop_free(loop);
    SSL_CTX_free(tls);
    return ok;
}
