/*
 * Codex compresses its calls with zstd when it is signed in. They are decompressed before any
 * inspector reads them, and go on that way, so the origin gets the bytes that were checked.
 */
#include "broker/exchange.h"
#include "broker/scrub/decoder.h"
#include "filter/hold.h"
#include "policy/model_api.h"

/* Of a body in either form. It is decoded in one turn of the loop. */
#define BODY_LIMIT ((size_t)64 * 1024 * 1024)

/* So that a few kilobytes cannot keep the loop from other clients. Prose shrinks about fivefold. */
#define FREE_LENGTH ((size_t)4 * 1024 * 1024)
#define RATIO_LIMIT 32

static struct failure decode(struct decoder *decoder, struct slice input, struct buffer *text,
                             struct charge *charge)
{
    size_t limit = size_min(BODY_LIMIT, FREE_LENGTH + RATIO_LIMIT * input.length);
    for (struct decoded step = {0}; input.length || step.has_more;) {
        step = decoder_step(decoder, input);
        input = slice_drop(input, step.consumed);
        size_t length = buffer_length(text) + step.text.length;
        if (step.fault == DECODER_DAMAGED)
            return failure_of(REFUSAL_DENIED, "its zstd body is damaged");
        if (length > limit)
            return failure_of(REFUSAL_BODY_TOO_LARGE,
                              "its zstd body grows over 32-fold, or past 64 MiB");
        if (step.fault || !charge_try(charge, charge->bytes + step.text.length, BUDGET_KEEP))
            return failure_of(REFUSAL_OVERLOADED, "too many bodies are waiting");
        buffer_append_bulk(text, step.text);
    }
    return decoder_is_unfinished(decoder) ? failure_of(REFUSAL_DENIED, "its zstd body is cut short")
                                          : (struct failure){0};
}

bool decompress_request(struct exchange *exchange, struct http_head *head)
{
    struct slice coding = {0};
    if (!head->has_body ||
        http_fields_count(&head->fields, SLICE("Content-Encoding"), &coding) != 1 ||
        !slice_equal_fold(coding, SLICE("zstd")) ||
        model_api_of(exchange->policy, &exchange->destination) != MODEL_API_OPENAI)
        return true;
    if (!hold_whole_body(exchange, head, BODY_LIMIT))
        return false;
    SCOPED(buffer_free) struct buffer text = {0};
    struct decoder *decoder = decoder_new(CODING_ZSTD, exchange->pace.itself.account);
    struct failure failure = decode(decoder, hold_body(exchange), &text, &exchange->pace.held);
    decoder_free(decoder);
    if (!exchange_survives(exchange, failure))
        return false;
    http_fields_drop(&hold_head(exchange)->fields, SLICE("Content-Encoding"));
    hold_replace_body(exchange, buffer_slice(&text));
    return true;
}
