/* What jansson reads, our reader reads alike; and what `keyhole log` prints is printable ASCII. */
#include <jansson.h>

#include "cli/log/rows.h"
#include "fuzz/fuzz.h"

static void check_against_jansson(const struct entry *entry, struct slice written)
{
    json_t *original = json_loadb(entry->line.data, entry->line.length,
                                  JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    if (!original)
        return;
    json_t *again = json_loadb(written.data, written.length, JSON_ALLOW_NUL, NULL);
    json_t *host = json_object_get(original, "host");
    PROPERTY(json_equal(original, again));
    PROPERTY(
        slice_equal(entry->host, slice_bytes(json_string_value(host), json_string_length(host))));
    json_decref(again);
    json_decref(original);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer scratch = {0};
    struct buffer output = {0};
    struct screen screen = {.output = &output, .width = size % 4 ? size % 199 + 1 : UNLIMITED};
    struct entry entry;
    if (entry_parse(fuzz_input(data, size), &scratch, &entry)) {
        entry_write_json(&entry, &output);
        check_against_jansson(&entry, buffer_slice(&output));
        rows_write(&(struct rows){.screen = &screen}, &entry);
    }
    struct slice text = buffer_slice(&output);
    for (size_t i = 0; i < text.length; i++)
        PROPERTY(text.data[i] == '\n' || (text.data[i] >= ' ' && text.data[i] <= '~'));
    buffer_free(&screen.cell);
    buffer_free(&output);
    buffer_free(&scratch);
    return 0;
}
