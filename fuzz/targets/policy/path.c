/* The readings that a decision skips, as unable to change a path, indeed do not change it. */
#include "policy/path.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

static bool has_control_byte(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] < ' ' || text.data[i] == 0x7f)
            return true;
    }
    return false;
}

static void check_reading(struct slice path, unsigned reading, char *space, char *other_space)
{
    struct slice full;
    struct slice reduced;
    bool is_safe = !path_read(path, reading, space, &full);
    PROPERTY(is_safe == !path_read(path, reading & path_oddities(path), other_space, &reduced));
    PROPERTY(!path_is_plain(path) || (is_safe && slice_equal(full, path)));
    if (!is_safe)
        return;
    PROPERTY(slice_equal(full, reduced));
    PROPERTY(slice_starts_with(full, SLICE("/")) && !slice_has(full, '\\'));
    PROPERTY(slice_search(full, SLICE("/../")) == full.length);
    PROPERTY(!slice_ends_with(full, SLICE("/..")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice path = fuzz_input(data, size);
    if (!slice_starts_with(path, SLICE("/")) || has_control_byte(path))
        return 0;
    char *space = allocate_raw(size);
    char *other_space = allocate_raw(size);
    for (unsigned reading = 0; reading <= READING_ALL; reading++)
        check_reading(path, reading, space, other_space);
    free(other_space);
    free(space);
    return 0;
}
