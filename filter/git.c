/*
 * Inspects requests to git servers. Operations are always named. They are judged if the policy has
 * a git entry for the host, and then whatever might change a ref unread is refused.
 */
#include "filter/git.h"

#include "filter/hold.h"
#include "filter/operation.h"
#include "lib/http/json_text.h"
#include "policy/git_request.h"

enum {
    BATCH_LIMIT = 256 * 1024, /* git-lfs asks for 100 objects at a time, in about 10 KiB */
};

static bool check_lfs(struct exchange *exchange, const char *name, bool has_rules)
{
    struct operation operation = {OPERATION_LFS, .name = slice_of(name)};
    if (has_rules)
        return operation_check(exchange, operation);
    operation_note(exchange, operation);
    return true;
}

/* A batch counts as an upload unless every server would read it as a download. */
static bool check_batch(struct exchange *exchange, const struct http_head *head, bool has_rules)
{
    static const char *const names[] = {"operation"};
    if (!hold_start_of_body(exchange, head, BATCH_LIMIT))
        return false;
    struct slice operation = {0};
    bool is_download = hold_is_whole(exchange) &&
                       declares_plain_json(&head->fields, SLICE("application/vnd.git-lfs+json")) &&
                       json_text_pick(json_text_check(hold_body(exchange), JSON_STRINGS_VALID),
                                      names, 1, &operation) &&
                       slice_is(operation, "\"download\"");
    return check_lfs(exchange, is_download ? "download" : "upload", has_rules);
}

/* A server may have a path for pushes that keyhole does not know. */
static bool has_type_of_push(const struct http_fields *fields)
{
    static const struct slice type = SLICE_INIT("application/x-git-receive-pack");
    for (size_t i = 0; i < fields->count; i++) {
        if (is_content_field(fields->items[i].name, SLICE("type")) &&
            slice_equal_fold(slice_take(fields->items[i].value, type.length), type))
            return true;
    }
    return false;
}

static bool on_head(struct exchange *exchange, struct http_head *head)
{
    if (git_request_only_reads(&exchange->request))
        return true;
    enum git_request kind = git_request_classify(&exchange->request);
    bool has_rules = services_on_host(exchange->policy, PROTOCOL_GIT, &exchange->destination);
    if (kind != GIT_PUSH && has_type_of_push(&head->fields))
        kind = GIT_ODD_PUSH;
    switch (kind) {
    case GIT_PUSH:
    case GIT_ODD_PUSH:
        return git_push_head(exchange, head, kind == GIT_PUSH, has_rules);
    case GIT_FILE_WRITE:
        return !has_rules || exchange_refuse(exchange, REFUSAL_DENIED,
                                             "this host has rules under git, and this request "
                                             "could change a repository's files without a push");
    case GIT_LFS_BATCH:
        return check_batch(exchange, head, has_rules);
    case GIT_LFS_UPLOAD:
        exchange->is_body_opaque = has_rules;
        return check_lfs(exchange, "upload", has_rules);
    case GIT_LFS_LOCK:
    case GIT_LFS_UNLOCK:
        return check_lfs(exchange, kind == GIT_LFS_LOCK ? "lock" : "unlock", has_rules);
    default:
        return true;
    }
}

const struct filter git_filter = {.head = on_head, .end = git_push_end};
