/*
 * The program that `keyhole verify` runs in a sandbox, and for comparison outside one. It judges
 * nothing: it reads questions, "VERB ARGUMENT", tries what each says and answers what happened.
 * A NUL ends every question and every answer.
 *
 *     ready MILLISECONDS    yes; "briefly" below then means that long
 *     tcp ENDPOINT          yes, or why it could not connect
 *     udp ENDPOINT          yes, or why a DNS query got no reply
 *     resolve ENDPOINT      the address that this DNS server gives for a name, or why there is none
 *     get HOST              the status and any Keyhole-Reason, as in "403 not-allowed"
 *     get-briefly HOST      the same, when no reply is expected
 *     tls HOST              yes or no: whether the proxy shows a certificate for that name
 *     tls-briefly HOST      the same, when none is expected
 *     tcp-as-proxy ENDPOINT, tcp-as-broker ENDPOINT
 *                           killed, if that child's seccomp filter ends each way of connecting
 *     unix PATH|@NAME       yes, or why it could not connect
 *     identify PATH         DEVICE:INODE, or no; the file is never opened
 *     describe PATH         the same in what a guest keeps: the kind, and a file's size and time
 *     kernel                the kernel's version
 *     boot                  the kernel's random id of this boot, or no
 *     holds NAME=VALUE      yes or no; the variable's own value is never told
 *     finds WORD            yes or no: whether any process has this among its arguments
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/error.h"

#define PROBE_COMMAND "internal-probe"
#define PROBE_YES "yes"
/* In place of an identity: an overlay gives the host's files other numbers, at the same paths. */
#define PROBE_OVERLAY "overlay"
#define PROBE_NO "no"
#define PROBE_KILLED "killed"

/*
 * Refuses to start in a network that has any link but `lo` and that of keyhole's virtual machine.
 * Arguments are only there to be found.
 */
int probe_main(int argc, char **argv);

/* For a path, or @ and an abstract name. 0 if it is too long. */
socklen_t unix_address_of(const char *name, struct sockaddr_un *address);
