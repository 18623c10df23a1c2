#include "sandbox/runner/launch.h"

#include "lib/base/file.h"
#include "lib/base/reader.h"

/* More than the kernel lets any exec carry. */
#define LAUNCH_LIMIT ((size_t)16 << 20)

static void put_words(struct buffer *bytes, const struct words *words)
{
    buffer_put_u32(bytes, (uint32_t)words->count);
    for (size_t i = 0; i < words->count; i++)
        buffer_put_string(bytes, slice_of(words->items[i]));
}

static void get_words(struct reader *reader, struct words *words)
{
    for (uint32_t left = reader_u32(reader); left > 0 && !reader->failed; left--)
        words_add(words, reader_string(reader));
}

void launch_encode(const struct launch *launch, struct buffer *bytes)
{
    put_words(bytes, &launch->command);
    put_words(bytes, &launch->environment);
    if (launch->isolation == ISOLATION_NAMESPACE)
        return;
    buffer_put_u8(bytes, (uint8_t)launch->isolation);
    buffer_put_u8(bytes, launch->emulates);
    put_words(bytes, &launch->settings);
    put_words(bytes, &launch->ports);
}

int launch_write(const struct launch *launch, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    launch_encode(launch, &bytes);
    return memory_file("launch", buffer_slice(&bytes), error);
}

bool launch_read(int descriptor, struct launch *launch, struct error *error)
{
    SCOPED(buffer_free) struct buffer bytes = {0};
    if (!descriptor_read_all(descriptor, LAUNCH_LIMIT, &bytes, error))
        return false;
    struct reader reader = reader_of(buffer_slice(&bytes));
    get_words(&reader, &launch->command);
    get_words(&reader, &launch->environment);
    if (reader.rest.length) {
        launch->isolation = reader_choice(&reader, ISOLATION_COUNT);
        launch->emulates = reader_u8(&reader);
        get_words(&reader, &launch->settings);
        get_words(&reader, &launch->ports);
    }
    return (reader_done(&reader) && launch->command.count > 0) ||
           error_set(error, "the command did not reach the sandbox whole");
}

void launch_free(struct launch *launch)
{
    words_free(&launch->command);
    words_free(&launch->environment);
    words_free(&launch->settings);
    words_free(&launch->ports);
}
