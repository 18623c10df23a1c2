/* What is selected from TOML can be read again, and neither that nor JSON grows on the way. */
#include "cli/agents/setting_text.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"model", "tui.*", "notice", NULL};
    struct slice text = fuzz_input(data, size);
    struct buffer selected = {0};
    struct buffer again = {0};
    if (toml_select(text, keys, &selected)) {
        PROPERTY(toml_select(buffer_slice(&selected), keys, &again));
        PROPERTY(buffer_length(&again) <= buffer_length(&selected));
    }
    buffer_clear(&again);
    json_strip_comments(text, &again);
    PROPERTY(buffer_length(&again) <= size);
    buffer_free(&again);
    buffer_free(&selected);
    return 0;
}
