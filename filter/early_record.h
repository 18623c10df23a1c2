/*
 * An exchange gets its audit record at its end, which a crash would keep from coming. So one that
 * stays open for five seconds gets an early record too. A worker has one timer for all of them.
 */
#pragma once

struct worker;

void early_records_init(struct worker *worker);
/* Call this when an exchange has been added to the worker's list. */
void early_records_expect(struct worker *worker);
