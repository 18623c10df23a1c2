/*
 * What a hostile guest writes to the link. However it is split, the owner gets the frames that were
 * sent, in order, and a stream gets its own bytes and no others.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/pieces.h"
#include "lib/base/file.h"
#include "lib/base/reader.h"
#include "sandbox/guest/mux.h"

enum {
    STREAM_COUNT = 2,
    INPUT_LIMIT = 64 * 1024, /* what a pipe holds */
};

struct owner {
    struct mux mux;
    struct reader unseen; /* the input after the last frame that we were given */
};

static bool next_frame(struct reader *reader, struct frame *frame)
{
    frame->kind = reader_u8(reader);
    frame->stream = reader_u32(reader);
    frame->value = reader_u32(reader);
    frame->bytes = reader_string(reader);
    return !reader->failed;
}

static bool next_message(struct reader *reader, struct frame *frame)
{
    while (next_frame(reader, frame)) {
        if (frame->kind > FRAME_UNREAD)
            return true;
    }
    return false;
}

static bool on_frame(struct mux *mux, const struct frame *frame)
{
    struct frame sent;
    PROPERTY(next_message(&CONTAINER_OF(mux, struct owner, mux)->unseen, &sent));
    PROPERTY(frame->kind < FRAME_KIND_COUNT && frame->kind == sent.kind);
    PROPERTY(frame->stream == sent.stream && frame->value == sent.value);
    PROPERTY(slice_equal(frame->bytes, sent.bytes));
    return true;
}

/* While the link lasts, nothing that came before the stream's end may be missing. */
static void check_stream(struct slice input, uint32_t id, int file, bool has_lasted)
{
    SCOPED(buffer_free) struct buffer sent = {0};
    SCOPED(buffer_free) struct buffer written = {0};
    size_t owed = SIZE_MAX;
    struct reader reader = reader_of(input);
    for (struct frame frame; next_frame(&reader, &frame);) {
        if (frame.stream == id && frame.kind == FRAME_DATA)
            buffer_append(&sent, frame.bytes);
        if (frame.stream == id && frame.kind == FRAME_END)
            owed = size_min(owed, buffer_length(&sent));
    }
    struct error error;
    PROPERTY(lseek(file, 0, SEEK_SET) == 0 &&
             descriptor_read_all(file, INPUT_LIMIT, &written, &error));
    size_t length = buffer_length(&written);
    PROPERTY(slice_equal(buffer_slice(&written), slice_take(buffer_slice(&sent), length)));
    PROPERTY(!has_lasted || length >= size_min(owed, buffer_length(&sent)));
}

/* In the product a mux lasts as long as its process. */
static void mux_free(struct mux *mux)
{
    LIST_EACH (each, &mux->streams) {
        struct mux_stream *stream = CONTAINER_OF(each, struct mux_stream, link);
        descriptor_close(&stream->target);
        buffer_free(&stream->pending);
        free(stream);
    }
    descriptor_close(&mux->descriptor);
    buffer_free(&mux->input);
    buffer_free(&mux->output);
}

static void check(struct slice input, enum cutting cutting)
{
    int ends[2];
    PROPERTY(pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[1], F_SETPIPE_SZ, INPUT_LIMIT) > 0);
    struct owner owner = {mux_of(ends[0], on_frame), reader_of(input)};
    int files[STREAM_COUNT];
    for (uint32_t id = 0; id < STREAM_COUNT; id++) {
        files[id] = memfd_create("stream", MFD_CLOEXEC);
        mux_add(&owner.mux, id, -1, dup(files[id]));
    }

    bool has_lasted = true;
    struct pieces pieces = pieces_of(input, cutting);
    for (struct slice piece; has_lasted && pieces_next(&pieces, &piece);) {
        PROPERTY(write(ends[1], piece.data, piece.length) == (ssize_t)piece.length);
        has_lasted = mux_turn(&owner.mux, NULL, 0, 0);
    }
    while (mux_has_pending(&owner.mux))
        mux_turn(&owner.mux, NULL, 0, 0);

    struct frame missed;
    PROPERTY(!has_lasted || !next_message(&owner.unseen, &missed));
    for (uint32_t id = 0; id < STREAM_COUNT; id++) {
        check_stream(input, id, files[id], has_lasted);
        close(files[id]);
    }
    close(ends[1]);
    mux_free(&owner.mux);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum cutting cutting = CUT_NOWHERE; cutting < CUTTING_COUNT; cutting++)
        check(fuzz_input(data, size_min(size, INPUT_LIMIT)), cutting);
    return 0;
}
