/*
 * Forwards a compressed body unchanged, for as long as a decoded copy shows no secret. Bytes go out
 * only once all that they decode to is known to be clean.
 *
 * A few bytes may decode to gigabytes, so the work is rationed. When the ration is used up the body
 * is busy: it keeps further input, and goes on only when it is resumed.
 *
 * Each call gives {0}, or the failure with which the caller must end the exchange.
 */
#pragma once

#include "broker/scrub/decoder.h"
#include "broker/scrub/scanner.h"
#include "lib/http/end.h"

struct compressed;

/* `model` is an unused scanner. It says what to search for, where hits go and who gets the body. */
ALLOCATES struct compressed *compressed_new(enum coding coding, const struct scanner *model,
                                            struct budget_account *account);
MUST_CHECK struct failure compressed_write(struct compressed *body, struct slice data);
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
