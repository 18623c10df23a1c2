#include "broker/scrub/fields.h"

size_t fields_count(const struct http_fields *fields, struct slice name, struct slice *value)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            continue;
        count++;
        if (value)
            *value = fields->items[i].value;
    }
    return count;
}

void fields_replace(struct http_fields *fields, struct slice name, struct slice value)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal_fold(fields->items[i].name, name))
            fields->items[i].value = value;
    }
}

void fields_drop(struct http_fields *fields, struct slice name)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_equal_fold(fields->items[i].name, name))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}
