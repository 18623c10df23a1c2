/*
 * The one error convention. A function that can fail returns false or null and leaves a message,
 * fit for the user, in the caller's `struct error`. A message may quote a bad value, never a
 * secret. Bad input is an error or a refusal; a broken invariant ends the process.
 */
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

struct error {
    char message[1024];
};

/* Always false, so that a function can end with `return error_set(...)`. */
#define error_set(...) (error_format(__VA_ARGS__), false)
/* The same, with ": " and the text of errno added. errno is kept. */
#define error_system(...) (error_format_system(__VA_ARGS__), false)
/* The same, putting context and ": " before the message that is already there. */
#define error_wrap(...) (error_format_context(__VA_ARGS__), false)

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_system(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_context(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Writes "keyhole: MESSAGE" as one line of standard error, with control characters escaped. */
void report(const char *format, ...) PRINTF_LIKE(1, 2);

_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1, 2);

/* An invariant, checked in every build. */
#define REQUIRE(condition)                                                                         \
    (__builtin_expect(!!(condition), 1)                                                            \
         ? (void)0                                                                                 \
         : fatal("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))
