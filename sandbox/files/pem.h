/* Takes certificates out of PEM without parsing them, which would take longer than start-up. */
#pragma once

#include "lib/base/buffer.h"

/* Puts the next one in `der`, in place of its contents, and moves past it. False at the end. */
bool pem_next_certificate(struct slice *rest, struct buffer *der);
