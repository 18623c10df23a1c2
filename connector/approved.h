/*
 * The hosts to which the operator has lately approved a request. Under `unknown: ask` the connector
 * opens only these beyond the rules, so a compromised proxy gains no host without an answer.
 */
#pragma once

#include "ipc/connect.h"
#include "lib/net/loop.h"

/* {0} is empty, and has no channel. */
struct approved_hosts {
    struct watch channel;
    bool has_channel;
    struct approved_host *each;
    size_t count;
};

/* Takes the channel on which the supervisor names them, in the form of requests for connections. */
void approved_hosts_follow(struct approved_hosts *hosts, struct loop *loop, int channel);

bool approved_hosts_have(struct approved_hosts *hosts, struct slice policy,
                         const struct destination *destination);
