/*
 * A fuzz target is one function that feeds its input to a parser and states, with PROPERTY, what
 * must hold of the result. It keeps nothing from one input to the next. See docs/developing.md.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/slice.h"

/* The entry point of libFuzzer, of AFL++ and of replay.c. Returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *property)
{
    (void)fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, property);
    abort();
}

/* Aborts, since that is what makes every fuzzer keep the input. */
#define PROPERTY(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline struct slice fuzz_input(const uint8_t *data, size_t size)
{
    return (struct slice){(const char *)data, size};
}
