/*
 * The bodies that a scanner cannot read as they are: compressed ones, WebSocket frames and gRPC
 * messages. In each, `model` is an unused scanner, which says what to search for and where hits go.
 * Each call gives {0}, or the failure with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/decoder.h"
#include "broker/scrub/scanner.h"
#include "lib/http/end.h"

struct compressed;

/* `model` also says who gets the body. */
ALLOCATES struct compressed *compressed_new(enum coding coding, const struct scanner *model,
                                            struct budget_account *account);
MUST_CHECK struct failure compressed_write(struct compressed *body, struct slice data);
/* Whether it has used up its ration of work. It then keeps further input until it is resumed. */
bool compressed_is_busy(const struct compressed *body);
/* Gives it a new ration. */
MUST_CHECK struct failure compressed_resume(struct compressed *body);
/* As scanner_holds_lines() and scanner_release_lines(), for the decoded text. */
bool compressed_holds_lines(const struct compressed *body);
MUST_CHECK struct failure compressed_release_lines(struct compressed *body);
/* Does all the work that is left, so an event loop calls it only when the body is not busy. */
MUST_CHECK struct failure compressed_finish(struct compressed *body);
/* Takes null. */
void compressed_free(struct compressed *body);

struct frame_scrub;

ALLOCATES struct frame_scrub *frame_scrub_new(const struct scanner *model, struct http_end *client);
MUST_CHECK struct failure frame_scrub_write(struct frame_scrub *scrub, struct slice data);
/* What is held back of an unfinished message is never sent. */
MUST_CHECK struct failure frame_scrub_finish(const struct frame_scrub *scrub);
/* Takes null. */
void frame_scrub_free(struct frame_scrub *scrub);

struct grpc_scrub;

ALLOCATES struct grpc_scrub *grpc_scrub_new(const struct scanner *model, struct http_end *client);
MUST_CHECK struct failure grpc_scrub_write(struct grpc_scrub *scrub, struct slice data);
/* What is held back of an unfinished message is never sent. */
MUST_CHECK struct failure grpc_scrub_finish(const struct grpc_scrub *scrub);
/* Takes null. */
void grpc_scrub_free(struct grpc_scrub *scrub);
