#include "ipc/policy_file.h"

#include "lib/base/file.h"
#include "lib/base/reader.h"

static void write_strings(const struct slice *strings, size_t count, struct buffer *output)
{
    buffer_put_u32(output, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(output, strings[i]);
}

void policy_file_write(const struct policy_source *source, struct slice roots,
                       struct buffer *output)
{
    buffer_put_string(output, source->name);
    buffer_put_string(output, source->file);
    buffer_put_string(output, source->text);
    buffer_put_string(output, source->folder);
    buffer_put_string(output, source->home);
    buffer_put_string(output, source->dns);
    buffer_append(output, slice_bytes(source->seed, sizeof source->seed));
    buffer_put_u8(output, source->is_learning);
    write_strings(source->allow, source->allow_count, output);
    write_strings(source->presets, source->preset_count, output);
    write_strings(source->stored, source->stored_count, output);
    buffer_put_string(output, roots);
}

static struct slice *read_strings(struct reader *reader, struct arena *arena, size_t *count)
{
    *count = reader_u32(reader);
    *count = size_min(*count, reader->rest.length);
    struct slice *strings = arena_array(arena, *count, sizeof *strings);
    for (size_t i = 0; i < *count; i++)
        strings[i] = reader_string(reader);
    return strings;
}

static struct policy *decode_policy(struct slice encoded, struct error *error)
{
    struct reader reader = reader_of(encoded);
    struct arena arena = {0};
    struct policy_source source = {0};
    source.name = reader_string(&reader);
    source.file = reader_string(&reader);
    source.text = reader_string(&reader);
    source.folder = reader_string(&reader);
    source.home = reader_string(&reader);
    source.dns = reader_string(&reader);
    for (size_t i = 0; i < sizeof source.seed; i++)
        source.seed[i] = reader_u8(&reader);
    source.is_learning = reader_choice(&reader, 2);
    source.allow = read_strings(&reader, &arena, &source.allow_count);
    source.presets = read_strings(&reader, &arena, &source.preset_count);
    source.stored = read_strings(&reader, &arena, &source.stored_count);
    struct slice roots = reader_string(&reader);

    REQUIRE(reader_done(&reader));
    struct policy *policy = policy_parse(&source, error);
    if (policy)
        policy->roots = arena_copy(&policy->arena, roots);
    arena_free(&arena);
    return policy;
}

struct policy *policy_file_read(int descriptor, struct error *error)
{
    struct buffer encoded = {0};
    struct policy *policy = NULL;
    if (descriptor_read_all(descriptor, BUFFER_LIMIT / 4, &encoded, error))
        policy = decode_policy(buffer_slice(&encoded), error);
    buffer_free(&encoded);
    return policy;
}
