/* What calls to a model have used, as its vendor reports it. */
#pragma once

#include "lib/base/buffer.h"

struct token_usage {
    uint64_t input;
    uint64_t output; /* reasoning included */
    uint64_t cached; /* the part of `input` that was read from the vendor's cache */
};

/* Input and output. Every sum here stops at UINT64_MAX. */
uint64_t token_usage_total(struct token_usage tokens);
struct token_usage token_usage_sum(struct token_usage a, struct token_usage b);

/* Adds "tokens: 1200 in (1000 cached), 30 out". */
void token_usage_describe(struct token_usage tokens, struct buffer *text);
/* Adds a comma and the member "tokens" to a JSON object, unless there are none. */
void token_usage_write_json(struct token_usage tokens, struct buffer *output);

/* The start of a response's id, as a string. */
struct response_id {
    char text[64];
};
