#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

/* Formats into a copy, because an argument may be the old message. */
PRINTF_LIKE(3, 0)
static void compose(struct error *error, const char *suffix, const char *format, va_list arguments)
{
    struct error result;
    (void)vsnprintf(result.message, sizeof result.message, format, arguments);
    size_t used = strlen(result.message);
    if (suffix)
        (void)snprintf(result.message + used, sizeof result.message - used, ": %s", suffix);
    *error = result;
}

void error_format(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
}

void error_format_system(struct error *error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(cause), format, arguments);
    va_end(arguments);
    errno = cause;
}

void error_format_context(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    compose(error, cause.message, format, arguments);
    va_end(arguments);
}

void report(const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED(buffer_free) struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    buffer_append(&line, SLICE("keyhole: "));
    encode_printable(&line, buffer_slice(&text));
    buffer_put_u8(&line, '\n');
    (void)fputs(buffer_string(&line), stderr);
}

/* Allocates nothing: running out of memory ends here. */
void fatal(const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    compose(&error, NULL, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "keyhole: fatal: %s\n", error.message);
    abort();
}
