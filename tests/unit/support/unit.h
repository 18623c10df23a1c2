/* cmocka with the headers that it needs, and assertions on our own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/slice.h"

#define UNUSED __attribute__((unused))

#define assert_slice(actual, expected)                                                             \
    do {                                                                                           \
        struct slice actual_ = (actual);                                                           \
        if (!slice_is(actual_, expected))                                                          \
            fail_msg("got \"%.*s\", expected \"%s\"", SLICE_PRINT(actual_), expected);             \
    } while (0)
