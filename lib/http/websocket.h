/* The WebSocket handshake's proof that a server understood the request (RFC 6455 section 4). */
#pragma once

#include "lib/http/message.h"

/* Of Sec-WebSocket-Accept. */
#define WEBSOCKET_ACCEPT_SIZE 29

/* The value that a valid 101 must have; empty if the request has no single key. */
void websocket_expect(const struct http_head *request, char accept[WEBSOCKET_ACCEPT_SIZE]);
MUST_CHECK bool websocket_is_accepted(const struct http_head *reply,
                                      const char accept[WEBSOCKET_ACCEPT_SIZE]);
