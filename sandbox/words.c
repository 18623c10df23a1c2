#include "sandbox/words.h"

#include <stdlib.h>

#include "lib/base/memory.h"

static void adopt(struct words *words, char *word)
{
    words->items = resize_array(words->items, words->count + 2, sizeof *words->items);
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

void words_add_number(struct words *words, int number)
{
    adopt(words, format_string("%d", number));
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}

static struct slice name_of(const char *entry)
{
    struct slice text = slice_of(entry);
    return slice_take(text, slice_find(text, '='));
}

void words_set(struct words *environment, struct slice name, struct slice value)
{
    char *entry = format_string("%.*s=%.*s", SLICE_PRINT(name), SLICE_PRINT(value));
    for (size_t i = 0; i < environment->count; i++) {
        if (slice_equal(name_of(environment->items[i]), name)) {
            free(environment->items[i]);
            environment->items[i] = entry;
            return;
        }
    }
    words_add(environment, slice_of(entry));
    free(entry);
}
