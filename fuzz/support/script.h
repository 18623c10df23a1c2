/*
 * An input that is traffic with orders in between: ~~, a letter, and a byte as its argument. Input
 * with no ~~ is only traffic. A letter that a target does not know does nothing.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/reader.h"

/* The traffic since the last order comes many times, so that a small input reaches a limit. */
#define ORDER_REPEAT 'r'

struct script {
    struct slice rest;
    size_t allowance; /* of bytes that repeating may still add */
};

struct order {
    uint8_t letter;
    uint8_t argument;
};

/*
 * Bulk is slow, so only an input whose bytes add up to a multiple of 64 is allowed any. A seed gets
 * there by ending in an order that does nothing.
 */
static inline size_t script_allowance(struct slice input, size_t bulk)
{
    unsigned sum = 0;
    for (size_t i = 0; i < input.length; i++)
        sum += (uint8_t)input.data[i];
    return sum % 64 == 0 ? bulk : 0;
}

static inline struct script script_of(struct slice input, size_t bulk)
{
    return (struct script){input, script_allowance(input, bulk)};
}

/* Adds the traffic before the next order to `traffic`. False once the input is used up. */
static inline bool script_next(struct script *script, struct buffer *traffic, struct order *order)
{
    if (script->rest.length == 0)
        return false;
    struct reader reader = reader_of(script->rest);
    struct slice bytes = reader_bytes(&reader, slice_search(script->rest, SLICE("~~")));
    reader_bytes(&reader, SLICE("~~").length);
    order->letter = reader_u8(&reader);
    order->argument = reader_u8(&reader);
    script->rest = reader.rest;

    buffer_append(traffic, bytes);
    if (order->letter != ORDER_REPEAT || bytes.length == 0)
        return true;
    size_t count =
        size_min((size_t)order->argument * order->argument, script->allowance / bytes.length);
    script->allowance -= count * bytes.length;
    for (size_t i = 0; i < count; i++)
        buffer_append(traffic, bytes);
    return true;
}
