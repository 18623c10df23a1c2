/*
 * An exchange's audit record. It is written at the exchange's end, which a crash would prevent, so
 * an exchange that stays open for five seconds gets an early record too.
 */
#pragma once

#include "filter/exchange.h"

/* For filter/exchange.c, as an exchange starts and ends. */
void record_open(struct exchange *exchange);
void record_write(struct exchange *exchange, enum refusal refusal, bool was_forwarded);
/* Writes what is known so far. A later record with its id replaces it. */
void record_write_early(struct exchange *exchange);

/* Each keeps what the record needs. The address may be empty. */
void record_client(struct exchange *exchange, struct slice address);
void record_request(struct exchange *exchange, const struct http_head *head);
void record_reply(struct exchange *exchange, const struct http_head *head);
void record_tokens(struct exchange *exchange, struct token_usage more);
/* Keeps a rule that would allow the request. */
void record_suggestion(struct exchange *exchange, const struct request *request,
                       const struct http_head *head);

/* Adds the names of these secrets, separated by commas. */
void record_name_secrets(const struct exchange *exchange, secret_set secrets, struct buffer *names);
