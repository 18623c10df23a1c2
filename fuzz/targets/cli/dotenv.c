/* The entries of a .env file, written out in quotes, read back the same. An error names a line. */
#include "cli/secret/dotenv.h"
#include "fuzz/fuzz.h"
#include "lib/base/buffer.h"

static void write_entry(const struct dotenv_entry *entry, struct buffer *text)
{
    buffer_printf(text, "%.*s=\"", SLICE_PRINT(entry->name));
    for (size_t i = 0; i < entry->value.length; i++) {
        char c = entry->value.data[i];
        if (slice_has(SLICE("\\\"$`\r"), c))
            buffer_put_u8(text, '\\');
        buffer_put_u8(text, (uint8_t)(c == '\r' ? 'r' : c));
    }
    buffer_append(text, SLICE("\"\n"));
}

static void check_round_trip(const struct dotenv *dotenv)
{
    struct buffer text = {0};
    for (size_t i = 0; i < dotenv->count; i++)
        write_entry(&dotenv->entries[i], &text);

    struct dotenv again;
    struct error error;
    PROPERTY(dotenv_parse(buffer_slice(&text), &again, &error) && again.count == dotenv->count);
    for (size_t i = 0; i < dotenv->count; i++) {
        PROPERTY(slice_equal(again.entries[i].name, dotenv->entries[i].name));
        PROPERTY(slice_equal(again.entries[i].value, dotenv->entries[i].value));
    }
    dotenv_free(&again);
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dotenv dotenv;
    struct error error;
    if (dotenv_parse(fuzz_input(data, size), &dotenv, &error))
        check_round_trip(&dotenv);
    else
        PROPERTY(slice_starts_with(slice_of(error.message), SLICE("line ")));
    dotenv_free(&dotenv);
    return 0;
}
