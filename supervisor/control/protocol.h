/*
 * What crosses a control socket: one JSON object a line, each with "version".
 *
 * The instance speaks first, with {"sandbox": NAME, "pid": N, "revocations": PATH}; the path is
 * percent-encoded, and empty without --tickets. The client then sends
 * {"command": NAME, ...}, one at a time, and each gets one reply. A greeting or a reply that has
 * "error" is a failure. actions.c lists the commands. After "watch", messages that have "event"
 * come unasked, and are not replies.
 */
#pragma once

#include <jansson.h>

#include "lib/net/stream.h"

enum {
    PROTOCOL_VERSION = 1,
    PROTOCOL_REQUEST_LIMIT = 4096,
    PROTOCOL_REPLY_LIMIT = 64 * 1024 * 1024,
};

/* Each takes the message. */
void protocol_encode(struct buffer *output, json_t *message);
void protocol_send(struct stream *stream, json_t *message);

/* `message` is null until a whole one has come. False if the peer does not speak this protocol. */
MUST_CHECK bool protocol_receive(struct stream *stream, size_t limit, json_t **message,
                                 struct error *error);

/* A JSON string of any bytes, as encode_printable() spells them. */
json_t *protocol_text(struct slice text);
/* {"error": problem} */
json_t *protocol_failure(const char *problem);

/* A member of an object, which may be null. Empty or 0 if it is missing or of another type. */
const char *protocol_string(const json_t *object, const char *key);
uint64_t protocol_number(const json_t *object, const char *key);
