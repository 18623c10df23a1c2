#include "lib/base/words.h"

#include <stdlib.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

static void adopt(struct words *words, char *word)
{
    words->items = grow_array(words->items, words->count + 1, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add(struct words *words, struct slice word)
{
    adopt(words, format_string("%.*s", SLICE_PRINT(word)));
}

void words_add_all(struct words *words, const char *const *list)
{
    for (; *list; list++)
        adopt(words, copy_string(*list));
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}

void words_add_format(struct words *words, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    words_add(words, buffer_slice(&text));
}

bool words_have(const struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], word) == 0)
            return true;
    }
    return false;
}

static int compare_words(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

void words_sort(struct words *words)
{
    if (!words->count)
        return;
    qsort(words->items, words->count, sizeof *words->items, compare_words);
    size_t kept = 1;
    for (size_t i = 1; i < words->count; i++) {
        if (strcmp(words->items[i], words->items[kept - 1]) == 0)
            free(words->items[i]);
        else
            words->items[kept++] = words->items[i];
    }
    words->count = kept;
    words->items[kept] = NULL;
}

void words_set(struct words *environment, struct slice name, struct slice value)
{
    char *entry = format_string("%.*s=%.*s", SLICE_PRINT(name), SLICE_PRINT(value));
    for (size_t i = 0; i < environment->count; i++) {
        if (slice_equal(slice_before(slice_of(environment->items[i]), '='), name)) {
            free(environment->items[i]);
            environment->items[i] = entry;
            return;
        }
    }
    adopt(environment, entry);
}

void words_report(const char *prefix, struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        report("%s%s", prefix, words->items[i]);
    words_free(words);
}

const char *words_get(const struct words *environment, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], name, length) == 0 &&
            environment->items[i][length] == '=')
            return environment->items[i] + length + 1;
    }
    return NULL;
}
