/* In a document that is taken, the walk passes over no tag, so no element can hide from it. */
#include "broker/capture/xml.h"

#include "fuzz/fuzz.h"

/* NOLINTNEXTLINE(misc-no-recursion): the reader limits the depth. */
static size_t count_elements(struct slice rest)
{
    size_t count = 0;
    for (struct xml_element element; xml_next(&rest, &element);) {
        PROPERTY(element.name.length && !slice_has(element.name, ':'));
        count += 1 + count_elements(element.content);
    }
    PROPERTY(rest.length == 0);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice root = xml_check(fuzz_input(data, size));
    size_t openings = 0;
    for (size_t i = 0; root.length && i + 1 < size; i++)
        openings += data[i] == '<' && data[i + 1] != '/';
    openings -= root.length && slice_starts_with(fuzz_input(data, size), SLICE("<?"));
    PROPERTY(count_elements(root) == openings);
    return 0;
}
