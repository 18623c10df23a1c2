#include "policy/capture.h"

static struct decision decide_by(const struct rule_index *index, const struct request *request)
{
    if (!index->first_written)
        return (struct decision){.refusal = REFUSAL_NOT_ALLOWED};
    return policy_decide(&(struct policy){.index = (struct rule_index *)index}, request);
}

enum capture_match capture_match(const struct capture *capture, const struct request *request)
{
    struct slice query = slice_drop(request->target, slice_find(request->target, '?') + 1);
    if (capture->methods && !(capture->methods & method_find_fold(request->method)) &&
        !request->has_override && !query_may_name(query, SLICE("_method")))
        return CAPTURE_NO;
    enum refusal refusal = decide_by(&capture->from, request).refusal;
    if (refusal == REFUSAL_NOT_ALLOWED)
        return CAPTURE_NO;
    return refusal == REFUSAL_DENIED || !capture->is_built_in ? CAPTURE_YES : CAPTURE_PERHAPS;
}

struct decision capture_decide(const struct capture *capture, const struct request *request)
{
    return decide_by(&capture->to, request);
}

const struct capture *capture_find(const struct policy *policy, struct slice key)
{
    for (size_t i = 0; i < policy->capture_count; i++) {
        if (slice_equal(policy->captures[i]->key, key))
            return policy->captures[i];
    }
    return NULL;
}

bool captured_id_next(struct slice *rest, struct slice *id)
{
    struct slice prefix = SLICE(CAPTURED_PREFIX);
    while (rest->length >= CAPTURED_ID_LENGTH) {
        *rest = slice_drop(*rest, slice_search(*rest, prefix));
        *id = slice_take(*rest, CAPTURED_ID_LENGTH);
        *rest = slice_drop(*rest, prefix.length);
        if (id->length == CAPTURED_ID_LENGTH &&
            slice_is_alphanumeric(slice_drop(*id, prefix.length), ""))
            return true;
    }
    return false;
}
