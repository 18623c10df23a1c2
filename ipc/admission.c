#include "ipc/admission.h"

#include "ipc/control.h"

bool ranges_contain(const struct ranges *ranges, const struct address *address)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (address_range_contains(&ranges->each[i], address))
            return true;
    }
    return false;
}

void ranges_write(const struct ranges *ranges, size_t *next, struct buffer *text)
{
    size_t longest = ADDRESS_TEXT_SIZE + sizeof "/128 ";
    while (*next < ranges->count && buffer_length(text) + longest < CONTROL_TEXT_LIMIT) {
        const struct address_range *range = &ranges->each[(*next)++];
        char first[ADDRESS_TEXT_SIZE];
        buffer_printf(text, "%s/%u ", address_format(&range->first, first).data,
                      range->prefix_length);
    }
}

void ranges_read(struct ranges *ranges, struct slice text)
{
    for (struct slice word; slice_next(&text, ' ', &word);) {
        struct error error;
        REQUIRE(ranges->count < RANGE_LIMIT);
        REQUIRE(address_range_parse(word, &ranges->each[ranges->count++], &error));
    }
}
