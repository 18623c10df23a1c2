#include "broker/request/rewrite.h"

#include "broker/aws/chunks.h"
#include "broker/aws/signing.h"
#include "broker/request/foreign.h"
#include "broker/request/place.h"

bool rewrite_is_exclusive(const struct rewrite *rewrite)
{
    const struct policy *policy = rewrite->policy;
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (secret_set_has(rewrite->decision->bound, i) && policy->secrets[i].exclusive)
            return true;
    }
    return false;
}

bool rewrite_needs_body(const struct rewrite *rewrite, const struct http_head *head)
{
    return body_is_needed(rewrite, head) || aws_needs_body(rewrite, head);
}

size_t rewrite_body_limit(const struct rewrite *rewrite, const struct http_head *head)
{
    return body_is_needed(rewrite, head) ? REWRITE_BODY_LIMIT : REWRITE_HASHED_BODY_LIMIT;
}

struct failure rewrite_check_fields(struct rewrite *rewrite, struct http_fields *fields)
{
    if (!rewrite_is_exclusive(rewrite))
        return (struct failure){0};
    http_fields_remove(fields, FIELD_COOKIE);
    return foreign_check_fields(rewrite, fields);
}

static struct failure rewrite_target(struct rewrite *rewrite, struct slice *target)
{
    struct slice old_path;
    struct slice old_query;
    bool has_query = slice_cut(*target, '?', &old_path, &old_query);
    struct slice path = old_path;
    struct slice query = old_query;
    struct failure failure = path_rewrite(rewrite, &path);
    if (!failure.refusal && has_query)
        failure = parameters_rewrite(rewrite, PLACE_QUERY, &query);
    if (failure.refusal || (path.data == old_path.data && query.data == old_query.data))
        return failure;

    struct buffer joined = {0};
    buffer_append(&joined, path);
    if (has_query)
        buffer_put_u8(&joined, '?');
    buffer_append(&joined, query);
    *target = place_keep(rewrite, &joined);
    return failure;
}

struct failure rewrite_request(struct rewrite *rewrite, struct http_head *head, struct slice *body)
{
    struct failure failure = rewrite_check_fields(rewrite, &head->fields);
    if (!failure.refusal)
        failure = rewrite_target(rewrite, &head->target);
    if (!failure.refusal)
        failure = body_rewrite(rewrite, head, body);
    if (failure.refusal)
        return failure;
    swap_headers(rewrite, &head->fields);
    return aws_sign(rewrite, head, body);
}

struct failure rewrite_stream_data(struct rewrite_stream *stream, struct slice data,
                                   struct http_end *origin)
{
    struct buffer signed_again = {0};
    struct failure failure =
        stream->form ? multipart_check(stream->form, data) : (struct failure){0};
    if (!failure.refusal && stream->chunks) {
        failure = aws_chunks_sign(stream->chunks, data, &signed_again);
        data = buffer_slice(&signed_again);
    }
    if (!failure.refusal)
        http_send_data(origin, data);
    buffer_free(&signed_again);
    return failure;
}

struct failure rewrite_stream_finish(const struct rewrite_stream *stream)
{
    return stream->chunks ? aws_chunks_finish(stream->chunks) : (struct failure){0};
}

void rewrite_stream_free(struct rewrite_stream *stream)
{
    aws_chunks_free(stream->chunks);
}
