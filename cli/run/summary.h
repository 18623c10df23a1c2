/* What `run` keeps while the command owns the terminal, to tell the user afterwards. */
#pragma once

#include "cli/advice/proposal.h"
#include "ipc/audit_record.h"

enum {
    SUMMARY_LINE_LIMIT = 8,
};

struct summary_lines {
    struct {
        char *text;
        char *advice; /* or null */
        char *host;   /* if the advice is a rule; or null */
        uint64_t count;
    } items[SUMMARY_LINE_LIMIT];
    size_t count;
    uint64_t left_out;
};

/* {0} is an empty summary. Its size is bounded, whatever the command does. */
struct summary {
    struct summary_lines refusals;
    struct summary_lines ports;   /* apart, so that a port scan cannot hide a refused request */
    struct summary_lines notices; /* apart, so that a flood of refusals cannot hide one */
    struct token_usage tokens;
    struct proposal *proposal; /* once learning has begun */
};

/* For --learn, before the command starts. Warns the user. */
void summary_begin_learning(struct summary *summary);

/* These two are the supervisor's callbacks, with a summary as their context. */
void summary_add_record(void *context, const struct audit_record *record);
void summary_add_notice(void *context, const char *text);

/* To standard error; nothing if there is nothing to say. */
void summary_print(const struct summary *summary);
void summary_print_learned(const struct summary *summary);
void summary_free(struct summary *summary);
