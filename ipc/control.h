/*
 * Messages between the supervisor and a child process, over a SOCK_SEQPACKET pair. Each has a type,
 * a number and a text, and may carry one descriptor. One marked * is about a policy, and has its
 * generation. The table in control.c says who may send and receive each, and both ends check it.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/packet.h"
#include "policy/policy.h"

/* Where a child process finds its end of the pair. */
#define CONTROL_DESCRIPTOR 3
#define CONTROL_TEXT_LIMIT 1024
#define WORKER_LIMIT 64

/* Each depends only on those before it. New policies come into force in this order. */
enum child_kind {
    CHILD_CONNECTOR,
    CHILD_CA,
    CHILD_BROKER,
    CHILD_PROXY,
    CHILD_KIND_COUNT, /* of those above, of which one each is always running */
    /* One of these serves one connection: see session/session.h. */
    CHILD_POSTGRES = CHILD_KIND_COUNT,
    CHILD_SSH,
};

static inline bool child_is_session(enum child_kind kind)
{
    return kind == CHILD_POSTGRES || kind == CHILD_SSH;
}

static inline enum child_kind child_kind_of_session(enum session_protocol protocol)
{
    return protocol == SESSION_SSH ? CHILD_SSH : CHILD_POSTGRES;
}

/* Such as "proxy". */
const char *child_kind_name(enum child_kind kind);

enum control_type {
    /* To a child that is starting. */
    CONTROL_SANDBOX, /* text: its name */
    CONTROL_TENANTS, /* number: the connections that each may have; 0 if there are none */
    CONTROL_MEMORY,  /* number: the whole service's budget, in MiB. After the above */
    CONTROL_GATEWAY, /* text: its address; descriptor: the policy that it was made for */
    CONTROL_GATE,   /* text: SANDBOX=POLICY; descriptor, if any: the policy. Its listeners follow */
    CONTROL_WORKER, /* descriptor: where one more worker sends audit records */
    CONTROL_APPROVAL_REQUESTS, /* descriptor: where that worker asks for approvals */
    CONTROL_APPROVED_HOSTS,    /* descriptor: see connector/approved.h */
    CONTROL_STATS,             /* descriptor: where the workers so far count their clients */
    CONTROL_LISTENER,          /* number: its kind; descriptor */
    CONTROL_CLIENTS,           /* text: from ranges_write() */
    CONTROL_BALANCERS,         /* the same */
    CONTROL_CREATED_REFS,      /* descriptor: a set from created_refs.h */
    CONTROL_LOGIN_OUTPUT,      /* descriptor: see broker/capture/export.h */
    CONTROL_START,             /* that was all: confine yourself */
    /* To a child that is starting or running. */
    CONTROL_POLICY,                /* * descriptor: the policy. It is not yet in force */
    CONTROL_COUNTS,                /* descriptor: see worker/count_file.h; text: its path */
    CONTROL_AUTHORITY_KEY,         /* descriptor; number: 1 if nobody has checked the CA */
    CONTROL_AUTHORITY_CERTIFICATE, /* descriptor; number: 1 if the operator supplied it */
    CONTROL_KEEP,          /* * for the next commit; number: 1 if it is the default policy */
    CONTROL_VERIFIER,      /* descriptor: keys and revocations; number: 1 to have it confirmed */
    CONTROL_COMMIT,        /* put the kept policies in force, and retire all others */
    CONTROL_PORT_IDENTITY, /* descriptor: two strings, PEM certificates and key; or a host key */
    /* To both ends of a new channel between two running children. The descriptor is its socket. */
    CONTROL_WIRE,            /* number: the worker; text: its first exchange's id. See wire.h */
    CONTROL_PROXY_CONNECTS,  /* number: the worker. See connect.h */
    CONTROL_BROKER_CONNECTS, /* the same */
    CONTROL_TOKEN_CONNECTS,  /* * text: the policy's name. A token helper has the other end */
    CONTROL_PROXY_LOGIN,     /* * see connect.h */
    CONTROL_CERTIFICATES,    /* number: the worker. See mint.h */
    /* To a child that is running. */
    CONTROL_SYNC,             /* answer once every thread has seen all that came before */
    CONTROL_AUTHORITY_SWITCH, /* number: the staged CA's epoch, or 0 to drop it */
    CONTROL_SECRET,           /* * number: its index; descriptor, or else text: why there is none */
    CONTROL_SECRET_UNCHANGED, /* * number: its index. The last value still stands */
    CONTROL_SERVE,            /* begin to accept */
    CONTROL_AUDIT_STATE,      /* number: 1 while the log cannot be written */
    CONTROL_RESOLV_CONF,      /* descriptor: the present text of /etc/resolv.conf */
    CONTROL_WITHDRAW,         /* a drain is coming: go on serving, but ask clients to leave */
    CONTROL_DRAIN,            /* number: milliseconds for open exchanges; then exit */
    /* From a child. */
    CONTROL_READY,
    CONTROL_FAILED, /* text: why it cannot start, or cannot take a policy */
    CONTROL_SYNCED,
    CONTROL_VERIFIER_TAKEN, /* every worker judges by it */
    CONTROL_BREACH,         /* number: the child that broke a channel's rules; text: how */
    CONTROL_RELEASED,       /* * it was retired, and needs no more secrets */
    CONTROL_REFRESH, /* * number: from control_refresh_number(); text: any 401's token_fingerprint()
                      */
    CONTROL_SECRET_TAKEN, /* * number: its index; text: why it is not a value, if it is not */
    CONTROL_REF_CHANGED,  /* text: from ref_id_write(); number: 1 if created, 0 if deleted */
    /* About sessions: see supervisor/sessions.h. */
    CONTROL_LAUNCHER,             /* number: the worker; descriptor: where it asks for sessions */
    CONTROL_SESSION,              /* text: HOST:PORT; descriptor: see session_opening.h */
    CONTROL_SESSION_CONNECTS,     /* text: "HOST:PORT POLICY"; descriptor: see connect.h */
    CONTROL_SESSION_CERTIFICATES, /* the same; see mint.h */
    CONTROL_SECRET_WANTED,        /* text: "SECRET USER". CONTROL_SECRET answers */
    CONTROL_CANCEL_KEY,           /* text: what cancels its queries; number: 1 if it is direct */
    CONTROL_CANCEL,               /* text: such a key. Without one, to its owner, then the sender */
    CONTROL_TYPE_COUNT,
};

struct control_message {
    enum control_type type;
    uint32_t generation;
    uint32_t number;
    int descriptor; /* the receiver's to close; -1 if there is none */
    char text[CONTROL_TEXT_LIMIT];
};

/* Whether the supervisor sends this type to such a child. */
bool control_is_for(enum control_type type, enum child_kind kind);
/* Whether the table permits the message, with its descriptor or without, to or from such a child.
 */
bool control_may_go_to(const struct control_message *message, enum child_kind kind);
bool control_may_come_from(const struct control_message *message, enum child_kind kind);

/* `text` may be null and `descriptor` -1. The descriptor stays the caller's. */
MUST_CHECK bool control_send(int socket, uint32_t generation, enum control_type type,
                             uint32_t number, const char *text, int descriptor);
/* Anything that is not a message counts as the end. */
enum packet_result control_receive(int socket, bool wait, struct control_message *message);

/* Gives the message's descriptor to the caller. */
static inline int control_take_descriptor(struct control_message *message)
{
    int descriptor = message->descriptor;
    message->descriptor = -1;
    return descriptor;
}

/* From any thread of a child process. */
void control_tell(enum control_type type, uint32_t number, const char *text);
void control_tell_about(uint32_t generation, enum control_type type, uint32_t number,
                        const char *text);

/* Names a secret, and how many answers about it the asker has seen. */
static inline uint32_t control_refresh_number(size_t index, uint32_t answers)
{
    return answers * POLICY_SECRET_LIMIT + (uint32_t)index;
}
