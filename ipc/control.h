/*
 * Messages between the supervisor and a child process, over a SOCK_SEQPACKET pair. Each has a type,
 * a number and a text, and may carry one descriptor. One marked * is about a policy, and has its
 * generation. Descriptors travel only towards a child process.
 */
#pragma once

#include "lib/base/buffer.h"
#include "policy/policy.h"

/* Where a child process finds its end of the pair. */
#define CONTROL_DESCRIPTOR 3
#define CONTROL_TEXT_LIMIT 1024
#define WORKER_LIMIT 64

enum control_type {
    /* To a child process that is starting. */
    CONTROL_SANDBOX,       /* text: its name */
    CONTROL_RESERVED_PORT, /* number: a port of this machine never to connect to, or 0 */
    CONTROL_TENANTS,       /* number: the connections that each may have; 0 if there are none */
    CONTROL_MEMORY,        /* number: the whole service's budget, in MiB. After the above */
    CONTROL_GATEWAY,       /* text: its address; descriptor: the policy that it was made for */
    CONTROL_GATE,   /* text: SANDBOX=POLICY; descriptor, if any: the policy. Its listeners follow */
    CONTROL_WORKER, /* descriptor: where one more worker sends audit records */
    CONTROL_APPROVAL_REQUESTS, /* descriptor: where that worker asks for approvals */
    CONTROL_STATS,             /* descriptor: where the workers so far count their clients */
    CONTROL_LISTENER,          /* number: its kind; descriptor */
    CONTROL_CLIENTS,           /* text: from ranges_write() */
    CONTROL_BALANCERS,         /* the same */
    CONTROL_START,             /* that was all: confine yourself */
    /* To a child process that has its workers, whether starting or running. */
    CONTROL_POLICY,                /* * descriptor: its source. It is not yet in force */
    CONTROL_STORE_KEY,             /* * descriptor */
    CONTROL_AUTHORITY_KEY,         /* descriptor */
    CONTROL_AUTHORITY_CERTIFICATE, /* descriptor; number: 1 if the operator supplied it */
    CONTROL_KEEP,          /* * for the next commit; number: 1 if it is the default policy */
    CONTROL_VERIFIER,      /* descriptor: keys and revocations; number: 1 to have it confirmed */
    CONTROL_COMMIT,        /* put the kept policies in force, and retire all others */
    CONTROL_PORT_IDENTITY, /* to the proxy; descriptor: two strings, PEM certificates and key */
    /* To a child process that is running. */
    CONTROL_SYNC,             /* answer once every worker has seen all that came before */
    CONTROL_AUTHORITY_SWITCH, /* number: the staged CA's epoch, or 0 to drop it */
    CONTROL_WIRE,             /* number: the worker; descriptor; text: its first exchange's id */
    CONTROL_CHANNEL,          /* * number: the worker; descriptor: for CONTROL_DIAL */
    CONTROL_TOKEN_CHANNEL,    /* * descriptor: the same, from a token helper */
    CONTROL_SECRET,           /* * number: its index; descriptor, or else text: why there is none */
    CONTROL_SERVE,            /* begin to accept */
    CONTROL_AUDIT_STATE,      /* number: 1 while the log cannot be written */
    CONTROL_RESOLV_CONF,      /* descriptor: the present text of /etc/resolv.conf */
    CONTROL_WITHDRAW,         /* a drain is coming: go on serving, but ask clients to leave */
    CONTROL_DRAIN,            /* number: milliseconds for open exchanges; then exit */
    /* From a child process. */
    CONTROL_READY,
    CONTROL_FAILED, /* text: why it cannot start, or cannot take a policy */
    CONTROL_SYNCED,
    CONTROL_VERIFIER_TAKEN, /* every worker judges by it */
    CONTROL_RELEASED,       /* * from the broker: it was retired, and needs no more secrets */
    CONTROL_BREACH,         /* text: how the other child process broke the wire's rules */
    CONTROL_REFRESH,        /* * number: from control_refresh_number() */
    CONTROL_SECRET_TAKEN,   /* * number: its index; text: why it is not a value, if it is not */
    /* To the broker and back, on a channel: see worker/delegate.h. */
    CONTROL_DIAL,    /* number: a slot; text: host:port */
    CONTROL_DIALLED, /* number: from delegate_answer_number(); descriptor, or else text: why not */
    CONTROL_TYPE_COUNT,
};

struct control_message {
    enum control_type type;
    uint32_t generation;
    uint32_t number;
    int descriptor; /* the receiver's to close; -1 if there is none */
    char text[CONTROL_TEXT_LIMIT];
};

enum control_result {
    CONTROL_RECEIVED,
    CONTROL_NOTHING, /* only when not waiting */
    CONTROL_ENDED,   /* the peer has gone, or sent something that is not a message */
};

/* `text` may be null and `descriptor` -1. The descriptor stays the caller's. */
MUST_CHECK bool control_send(int socket, enum control_type type, uint32_t number, const char *text,
                             int descriptor);
MUST_CHECK bool control_send_about(int socket, uint32_t generation, enum control_type type,
                                   uint32_t number, const char *text, int descriptor);
enum control_result control_receive(int socket, bool wait, struct control_message *message);

/* From any thread of a child process. */
void control_tell(enum control_type type, uint32_t number, const char *text);
void control_tell_about(uint32_t generation, enum control_type type, uint32_t number,
                        const char *text);

/* Names a secret, and how many answers about it the asker has seen. */
static inline uint32_t control_refresh_number(size_t index, uint32_t answers)
{
    return answers * POLICY_SECRET_LIMIT + (uint32_t)index;
}
