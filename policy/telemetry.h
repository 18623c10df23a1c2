/*
 * Known telemetry, from telemetry.txt. Rules treat it like any other request, but keyhole never
 * recommends a rule for it, and never asks about it for want of one. No I/O.
 */
#pragma once

#include "lib/url/destination.h"

/* HOST or HOST/PATH. A null ends it. */
extern const char *const telemetry_places[];

/* `target` may have a query. */
bool is_telemetry(const struct destination *destination, struct slice target);
