/*
 * Forwards a compressed body unchanged, for as long as a decoded copy shows no secret. Bytes go out
 * only once all that they decode to is known to be clean.
 *
 * A few bytes may decode to gigabytes, so the work is rationed. When the ration is used up the body
 * is busy: it keeps further input, and goes on only when it is resumed.
 */
#include <stdlib.h>

#include "broker/scrub/body.h"

/* The input is decoded, and forwarded, in steps of this size. */
#define STEP ((size_t)16 * 1024)
/* More than a stream needs to get past the longest secret, unless it is padded with nothing. */
#define PENDING_LIMIT ((size_t)768 * 1024)
/* Of input and output together. The first ration comes without waiting. */
#define FIRST_RATION ((size_t)64 * 1024)
#define RATION ((size_t)256 * 1024)
/* What a step costs even if it yields nothing. */
#define STEP_COST ((size_t)256)

/* The first `input` bytes of the body decode to `output` bytes. */
struct mark {
    uint64_t input;
    uint64_t output;
};

struct compressed {
    struct decoder *decoder;
    struct scanner model;
    struct scrub_hits hits;
    struct scanner decoded;
    struct scanner verbatim; /* for gzip's name and comment, and what follows the end */
    struct buffer pending;   /* all from `forwarded` on, decoded or not */
    uint64_t forwarded;
    uint64_t step_end; /* of the input that the decoder has been offered */
    size_t ration;
    bool has_more;
    struct mark now;     /* what the decoder has taken and given */
    struct mark settled; /* the latest place where the two were known to agree */
    struct mark waiting; /* an earlier one, whose output may not all be judged yet */
};

struct compressed *compressed_new(enum coding coding, const struct scanner *model,
                                  struct budget_account *account)
{
    struct compressed *body = allocate(sizeof *body);
    body->decoder = decoder_new(coding, account);
    body->model = *model;
    body->decoded =
        (struct scanner){.scrubber = model->scrubber, .later = model->later, .hits = &body->hits};
    body->verbatim = body->decoded;
    body->ration = FIRST_RATION;
    return body;
}

static struct failure check_hits(struct compressed *body)
{
    if (!body->hits.secrets && !body->hits.count)
        return (struct failure){0};
    /* A stored block shows one echo to both scanners, and the first echo ends the reply. */
    body->model.hits->secrets |= body->hits.secrets;
    body->model.hits->count++;
    return failure_of(REFUSAL_SECRET_ECHOED, "a compressed reply holds a secret");
}

static void forward_until(struct compressed *body, uint64_t offset)
{
    if (offset <= body->forwarded)
        return;
    size_t count = (size_t)(offset - body->forwarded);
    body->model.emit(body->model.context, slice_take(buffer_slice(&body->pending), count));
    buffer_consume(&body->pending, count);
    body->forwarded = offset;
}

static void forward_clean(struct compressed *body)
{
    uint64_t clean = body->decoded.passed + body->decoded.released;
    if (body->settled.output <= clean)
        body->waiting = body->settled;
    if (body->waiting.output > clean)
        return;
    uint64_t judged = body->verbatim.passed;
    forward_until(body, body->waiting.input < judged ? body->waiting.input : judged);
    body->waiting = body->settled;
}

static struct slice undecoded(const struct compressed *body)
{
    return slice_drop(buffer_slice(&body->pending), (size_t)(body->now.input - body->forwarded));
}

static struct failure take_step(struct compressed *body)
{
    /* A decoder settles when its input runs out, so it gets no more until then. */
    if (body->now.input == body->step_end && !body->has_more)
        body->step_end += size_min(undecoded(body).length, STEP);
    struct slice input = slice_take(undecoded(body), (size_t)(body->step_end - body->now.input));
    struct decoded step = decoder_step(body->decoder, input);
    body->has_more = step.has_more;
    body->ration -= size_min(body->ration, STEP_COST + step.consumed + step.text.length);
    body->now.input += step.consumed;
    body->now.output += step.text.length;
    if (step.is_settled)
        body->settled = body->now;
    scanner_write(&body->decoded, step.text);
    if (step.is_in_data)
        scanner_flush(&body->verbatim, slice_take(input, step.consumed));
    else
        scanner_write(&body->verbatim, slice_take(input, step.consumed));

    struct failure failure = check_hits(body);
    if (failure.refusal)
        return failure;
    if (step.fault == DECODER_NO_MEMORY)
        return failure_of(REFUSAL_OVERLOADED,
                          "its share of --memory has no room to decode the reply");
    if (step.fault)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body is damaged");
    forward_clean(body);
    if (body->now.input - body->forwarded > PENDING_LIMIT)
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body decodes to too little");
    return failure;
}

bool compressed_is_busy(const struct compressed *body)
{
    return body->has_more || undecoded(body).length;
}

static struct failure work(struct compressed *body)
{
    struct failure failure = {0};
    while (!failure.refusal && body->ration && compressed_is_busy(body))
        failure = take_step(body);
    return failure;
}

struct failure compressed_write(struct compressed *body, struct slice data)
{
    buffer_append(&body->pending, data);
    return work(body);
}

struct failure compressed_resume(struct compressed *body)
{
    body->ration = RATION;
    return work(body);
}

bool compressed_holds_lines(const struct compressed *body)
{
    return !compressed_is_busy(body) && scanner_holds_lines(&body->decoded);
}

struct failure compressed_release_lines(struct compressed *body)
{
    scanner_release_lines(&body->decoded);
    struct failure failure = check_hits(body);
    if (!failure.refusal)
        forward_clean(body);
    return failure;
}

struct failure compressed_finish(struct compressed *body)
{
    body->ration = SIZE_MAX;
    struct failure failure = work(body);
    if (failure.refusal)
        return failure;
    scanner_flush(&body->decoded, (struct slice){0});
    scanner_flush(&body->verbatim, (struct slice){0});
    failure = check_hits(body);
    if (failure.refusal)
        return failure;
    /* What is held back may be the start of a secret whose end was lost. */
    if (decoder_is_unfinished(body->decoder) && buffer_length(&body->pending))
        return failure_of(REFUSAL_ORIGIN_MALFORMED, "its compressed body is cut short");
    forward_until(body, body->now.input);
    return failure;
}

void compressed_free(struct compressed *body)
{
    if (!body)
        return;
    scanner_free(&body->decoded);
    scanner_free(&body->verbatim);
    buffer_free(&body->pending);
    decoder_free(body->decoder);
    free(body);
}
