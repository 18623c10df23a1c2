/* Puts secrets into header fields. No I/O. */
#pragma once

#include "broker/request/rewrite.h"

/* Swaps each usable placeholder that is a whole credential in one of its secret's places. */
void swap_headers(struct rewrite *rewrite, struct http_fields *fields);
