/*
 * One line of the audit log. Child processes send records to the supervisor in binary, and only the
 * supervisor writes JSON, so no child process can forge or tear a line. A record owns none of its
 * text.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/refusal.h"
#include "policy/token_usage.h"

/* Of the JSON lines. It changes when a field goes or changes its meaning. */
#define AUDIT_VERSION 1

/* Longer text is cut to this many bytes. */
#define AUDIT_TEXT_LIMIT ((size_t)2048)

/* Empty text and a port or status of 0 mean unknown, and are null in the log. */
struct audit_record {
    uint64_t time;     /* of its start, in microseconds since 1970 */
    uint64_t duration; /* in microseconds */
    uint64_t id;
    struct slice sandbox;
    struct slice policy;
    struct slice ticket; /* the id of the client's, if its signature is good */
    bool is_early; /* of an exchange that is still open: its line has "event", not "decision" */
    bool allowed;
    bool is_sent;     /* some of the request has left for the origin; the line does not say this */
    bool is_unlisted; /* a refusal past its child process's own budget, which the log only counts */
    enum refusal refusal; /* on an allowed exchange: why it failed */
    struct slice rule;
    struct slice suggestion; /* with a refusal: a rule or a flag that would allow it */
    struct slice carried;    /* with one: the secrets whose placeholders it had and may not use */
    bool is_quiet;           /* with one: the user has nothing to decide, as with telemetry */
    struct slice unbound;    /* with secret-not-bound: the name in an unbound placeholder */
    struct slice approval;   /* the id of the operator's answer, if there was one */
    struct slice client;     /* the address that it came from, on the proxy's own TCP ports */
    struct slice method;
    struct slice scheme;
    struct slice host;
    uint16_t port;
    struct slice path;       /* without the query */
    struct slice operations; /* each on a line; one that the limit cuts becomes "..." */
    bool has_body;
    bool is_websocket;
    bool learned; /* allowed only because of `run --learn` */
    struct slice address;
    uint16_t status;
    struct slice secrets;  /* names, separated by commas */
    struct slice scrubbed; /* the same, of the secrets that were found in the reply */
    uint64_t scrub_hits;
    struct slice captured; /* what the reply minted, such as oauth:access_token; the same way */
    uint64_t bytes_up;
    uint64_t bytes_down;
    struct token_usage tokens;
    struct token_usage
        new_tokens; /* those that no early record has had; the line does not say this */
    /* If not 0, this is no exchange: it stands for so many records that a worker had to drop. */
    uint64_t lost;
};

void audit_record_encode(const struct audit_record *record, struct buffer *output);
/* The record's text points into `input`. */
MUST_CHECK bool audit_record_decode(struct slice input, struct audit_record *record);

/* Adds one line of JSON. */
void audit_record_write_json(const struct audit_record *record, struct buffer *output);

/* Adds the line of a control action, such as "start". `detail` may be empty. */
void audit_event_write_json(const char *event, struct slice sandbox, struct slice detail,
                            struct buffer *output);

/* The same for "start", which also says whether the run is learning. */
void audit_start_write_json(struct slice sandbox, struct slice policy_path, bool is_learning,
                            struct buffer *output);

/* Refusals that the log does not list. */
struct audit_flood {
    struct slice sandbox;
    struct slice policy;
    uint64_t since; /* when the first was counted */
    uint64_t counts[REFUSAL_COUNT];
};

void audit_flood_write_json(const struct audit_flood *flood, struct buffer *output);
/* Adds the line which says that rotation has removed the records up to this time. */
void audit_discard_write_json(uint64_t until, struct buffer *output);

/* Who asked for a control action: a signal, or else a process on the control socket. */
struct audit_actor {
    const char *signal; /* a literal, such as "SIGHUP"; or null */
    uint32_t uid;
    uint32_t pid;  /* 0 if it is outside our PID namespace */
    char user[33]; /* empty if the uid has no name */
};

/* What somebody asked for, and what came of it. */
struct audit_action {
    const char *event;
    struct slice sandbox;
    struct slice detail;
    const char *outcome;          /* one word */
    const struct audit_actor *by; /* null if keyhole acted by itself */
    struct slice policy;          /* these two are left out if they are empty */
    struct slice ticket;
};

/* Adds the line of an event, with "outcome" and "by". */
void audit_action_write_json(const struct audit_action *action, struct buffer *output);

/* Microseconds since 1970. */
uint64_t audit_clock(void);
/* Adds such a time as the log spells it (RFC 3339), without quotes. */
void audit_write_time(struct buffer *output, uint64_t time);
