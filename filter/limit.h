/*
 * The filter that counts an exchange against the `limits` that match it. The proxy counts every
 * exchange, and the broker counts its own again, since it cannot trust the proxy to. With no limit
 * in the policy, nothing here allocates, locks or reads the clock.
 *
 * A request is reserved when it passes the filter, and spent when it leaves for the origin. One
 * that is refused in between costs nothing.
 *
 * Tokens are counted only by the process that talks to the origin. A model call reserves a high
 * estimate, which its final usage replaces. If it was sent and none comes, it is charged the
 * estimate, so a client gains nothing by hanging up.
 */
#pragma once

#include "filter/exchange.h"

/* Counts bytes from the client before they are passed on. False if it has ended the exchange. */
MUST_CHECK bool limit_take(struct exchange *exchange, uint64_t bytes);
/* By the policy in force. */
bool limit_counts_bytes(const struct exchange *exchange);
/* The request is leaving, with all that has been taken so far. */
void limit_spend(struct exchange *exchange);
/* After a reload: counts what has yet to leave against the new limits, or ends the exchange. */
void limit_review(struct exchange *exchange);
/* A copy of `text` if it is the rule of a limit that counts this exchange, and otherwise empty. */
struct slice limit_find_rule(struct exchange *exchange, struct slice text);

/*
 * For each model call on a WebSocket, before it is passed on. It counts as a request, of which the
 * handshake has paid for the first, and reserves tokens. False if it has ended the exchange.
 */
MUST_CHECK bool limit_begin_call(struct exchange *exchange, struct call_size size);
/* For what is not known to be a call, but may have a model answer. False if it ends the exchange.
 */
MUST_CHECK bool limit_check_tokens(struct exchange *exchange);
/* Whether a `tokens` limit wants the reply's usage. If not, the three below do nothing. */
bool limit_counts_tokens(const struct exchange *exchange);
/* All that the reply has reported so far, for the call that will end next. */
void limit_note_tokens(struct exchange *exchange, uint64_t tokens);
/* The final usage of one open call. If none is open, it is charged all the same. */
void limit_end_call(struct exchange *exchange, uint64_t tokens);
/* A response has ended on a WebSocket. A call that continues it will read that many tokens. */
void limit_note_response(struct exchange *exchange, const struct response_id *id, uint64_t tokens);
