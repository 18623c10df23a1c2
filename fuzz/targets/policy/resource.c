/* A server that decodes an allowed URI and opens the file stays in the folder, and finds no key. */
#include "policy/resource.h"

#include "fuzz/fuzz.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "policy/operation.h"

static bool matches(const char *text, struct slice uri, bool loose)
{
    SCOPED(buffer_free) struct buffer pattern = {0};
    operation_spell(OPERATION_RESOURCE, slice_of(text), true, &pattern);
    return resource_matches(buffer_slice(&pattern), uri, loose);
}

static void check_file(struct slice uri)
{
    SCOPED(buffer_free) struct buffer decoded = {0};
    decode_percent(&decoded, uri, false);
    struct slice path = buffer_slice(&decoded);
    PROPERTY(slice_starts_with(path, SLICE("file:///app")));
    PROPERTY(!slice_has(path, '\\') && !slice_has(path, '\0'));
    PROPERTY(!slice_ends_with(path, SLICE(".pem")));
    for (struct slice segment; slice_next(&path, '/', &segment);)
        PROPERTY(!slice_is(segment, ".."));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice name = fuzz_input(data, size);
    if (!operation_name_is_valid(name))
        return 0;
    SCOPED(buffer_free) struct buffer spelt = {0};
    operation_spell(OPERATION_RESOURCE, name, false, &spelt);
    struct slice uri = buffer_slice(&spelt);
    if (resource_is_plain(uri) && !matches("file:///app/**/*.pem", uri, true) &&
        matches("file:///app/**", uri, false)) {
        check_file(name);
        check_file(slice_before(slice_before(name, '#'), '?'));
    }
    return 0;
}
