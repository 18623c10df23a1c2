/*
 * A store has one encoding: what is decoded encodes to the same bytes. The input is a store without
 * its checksum, which no fuzzer would guess.
 */
#include <sodium.h>

#include "credentials/store/format.h"
#include "fuzz/fuzz.h"

static void check(struct slice bytes)
{
    struct store_contents contents;
    struct error error;
    if (store_decode(bytes, &contents, &error)) {
        struct buffer again = {0};
        store_encode(&contents, &again);
        PROPERTY(slice_equal(buffer_slice(&again), bytes));
        buffer_free(&again);
        for (size_t i = 0; i < contents.count; i++) {
            const struct store_entry *entry = &contents.entries[i];
            PROPERTY(store_contents_find(&contents, entry->name) == entry);
        }
    }
    store_contents_free(&contents);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t checksum[STORE_CHECKSUM_SIZE];
    PROPERTY(crypto_generichash(checksum, sizeof checksum, data, size, NULL, 0) == 0);
    struct buffer file = {0};
    buffer_append(&file, fuzz_input(data, size));
    buffer_append(&file, slice_bytes(checksum, sizeof checksum));
    check(buffer_slice(&file));
    check(fuzz_input(data, size));
    buffer_free(&file);
    return 0;
}
