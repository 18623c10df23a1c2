/*
 * Frames to the broker from a proxy that has been taken over or, if the first byte is odd, the
 * other way. A frame has one spelling, and a part of one is incomplete. Every message that comes
 * out is one valid message on HTTP/1.1, of the declared length; a full stage gets no more than its
 * credit; all that we send decodes; and every exchange that opens is closed.
 */
#include "ipc/wire.h"

#include "fuzz/fuzz.h"
#include "fuzz/support/party.h"
#include "fuzz/support/remote.h"

enum {
    REPEAT_ALLOWANCE = 16 * 1024,
    BULK = 3 * HTTP_BURST_LIMIT, /* enough to fill the wire's backlog */
    ORDER_FLOOD = 'b', /* the peer sends that many full DATA frames for the first exchange */
};

struct side {
    struct remote remote;
    struct parties parties;
    struct wire *wire; /* null once it has ended */
};

static struct http_field fields[HTTP_FIELD_LIMIT];

static void check_spelling(struct slice input)
{
    struct buffer encoded = {0};
    for (struct frame frame = {0}; frame_decode(input, fields, &frame) == FRAME_COMPLETE;) {
        size_t size = frame.size;
        PROPERTY(frame_encode(&frame, &encoded) == size);
        PROPERTY(slice_starts_with(input, buffer_slice(&encoded)));
        PROPERTY(frame_decode(slice_take(input, size / 2), fields, &frame) == FRAME_INCOMPLETE);
        PROPERTY(frame_decode(slice_take(input, size - 1), fields, &frame) == FRAME_INCOMPLETE);
        buffer_clear(&encoded);
        input = slice_drop(input, size);
    }
    buffer_free(&encoded);
}

static void check_sent(struct slice sent, bool by_broker)
{
    struct frame frame;
    enum frame_result result;
    while ((result = frame_decode(sent, fields, &frame)) == FRAME_COMPLETE) {
        PROPERTY(frame.type != FRAME_OPEN || !by_broker);
        PROPERTY(frame.type != FRAME_DATA || frame.bytes.length <= FRAME_DATA_LIMIT);
        sent = slice_drop(sent, frame.size);
    }
    PROPERTY(result == FRAME_INCOMPLETE);
}

static struct http_end *on_accept(void *context, const struct opening *opening)
{
    struct side *side = context;
    return opening->sandbox.length ? parties_add(&side->parties) : NULL;
}

static void on_sent(struct http_end *end)
{
    PROPERTY(end && end->peer);
}

static void on_ended(void *context, const char *breach)
{
    struct side *side = context;
    PROPERTY(side->wire && (breach || side->remote.far < 0));
    wire_free(side->wire);
    side->wire = NULL;
}

static void flood(struct side *side, size_t count)
{
    static const char zeros[FRAME_DATA_LIMIT];
    struct buffer encoded = {0};
    frame_encode(&(struct frame){FRAME_DATA, 1, .bytes = slice_bytes(zeros, sizeof zeros)},
                 &encoded);
    for (; count && side->parties.allowance >= sizeof zeros; count--) {
        side->parties.allowance -= sizeof zeros;
        remote_send(&side->remote, buffer_slice(&encoded));
    }
    buffer_free(&encoded);
}

static void obey(struct side *side, struct order order)
{
    if (order.letter == ORDER_OPEN && !side->parties.are_origins) {
        struct http_end *end =
            wire_open(side->wire, &(struct opening){.sandbox = SLICE("box")}, on_sent);
        PROPERTY(end);
        http_link(parties_add(&side->parties), end);
    } else if (order.letter == ORDER_FLOOD) {
        flood(side, order.argument);
    } else if (order.letter == ORDER_READ) {
        remote_read(&side->remote);
    } else if (order.letter == ORDER_HANG_UP) {
        remote_hang_up(&side->remote);
    } else {
        parties_obey(&side->parties, order);
    }
    loop_run_tasks(side->remote.loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = slice_drop(fuzz_input(data, size), 1);
    bool is_broker = size == 0 || data[0] % 2 == 0;
    struct side side = {
        .remote = remote_open(),
        .parties = {.are_origins = is_broker,
                    .window = WIRE_WINDOW + HTTP_BURST_LIMIT,
                    .allowance = script_allowance(input, BULK)},
    };
    struct wire_owner owner = {&side, is_broker ? on_accept : NULL, on_ended};
    side.wire = wire_new(side.remote.loop, side.remote.near, owner);

    struct script script = script_of(input, REPEAT_ALLOWANCE);
    struct buffer traffic = {0};
    for (struct order order; script_next(&script, &traffic, &order); buffer_clear(&traffic)) {
        check_spelling(buffer_slice(&traffic));
        remote_send(&side.remote, buffer_slice(&traffic));
        if (side.wire)
            obey(&side, order);
    }
    buffer_free(&traffic);

    remote_read(&side.remote);
    check_sent(buffer_slice(&side.remote.received), is_broker);
    wire_free(side.wire);
    remote_free(&side.remote);
    parties_free(&side.parties);
    return 0;
}
