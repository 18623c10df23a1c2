#include "lib/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/error.h"

static void *checked(void *memory)
{
    if (!memory)
        fatal("out of memory");
    return memory;
}

void *allocate(size_t size)
{
    return checked(calloc(1, size_max(size, 1)));
}

void *allocate_raw(size_t size)
{
    return checked(malloc(size_max(size, 1)));
}

void *resize_array(void *array, size_t count, size_t size)
{
    return checked(reallocarray(array, size_max(count, 1), size));
}

void *grow_array(void *array, size_t count, size_t size)
{
    bool is_full = !array || (count & (count - 1)) == 0;
    return is_full ? resize_array(array, 2 * count + 1, size) : array;
}

char *copy_string(const char *text)
{
    return checked(strdup(text));
}

char *format_string(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void string_free(char **text)
{
    free(*text);
    *text = NULL;
}
