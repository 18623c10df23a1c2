/* `serve --listen` and the flags that say who may connect: the proxy's own ports. */
#pragma once

#include "cli/arguments.h"
#include "cli/installation.h"
#include "cli/serve/port_identity.h"
#include "cli/serve/systemd.h"
#include "cli/serve/unix_socket.h"
#include "supervisor/supervisor.h"

#define LISTENING_HELP                                                                             \
    "  --listen WHERE       ADDR:PORT, unix:PATH, or systemd for the sockets that it passes;\n"    \
    "                       may be repeated (default: systemd's, or else " DEFAULT_LISTEN ")\n"    \
    "  --clients CIDR       take any TCP client in this range, and no other; may be repeated.\n"   \
    "                       Without this or --tickets, only you and root are served, on "          \
    "loopback\n"                                                                                   \
    "  --proxy-protocol CIDR\n"                                                                    \
    "                       balancers, which must send a PROXY header; may be repeated\n"          \
    "  --tls-cert FILE --tls-key FILE\n"                                                           \
    "                       be an https:// proxy, and refuse cleartext on TCP; PEM, read on "      \
    "reload\n"                                                                                     \
    "  --socket-group GROUP open unix: sockets to this group too (default: this user alone)\n"

enum {
    PORT_LIMIT = 16,
};

struct port {
    enum port_kind {
        PORT_TCP,
        PORT_UNIX,
        PORT_INHERITED,
    } kind;
    const char *name; /* as the flag gave it */
    struct endpoint endpoint;
    struct socket_file file;
    int descriptor;
    int mark;          /* see lib/net/reserved_port.h */
    bool is_for_owner; /* and root: any other user is refused */
};

/* {0} has no flags. It lives in its owner. */
struct listening {
    struct port ports[PORT_LIMIT];
    size_t port_count;
    bool wants_inherited;
    bool has_group;
    gid_t group;
    struct admission admission;
    struct port_identity identity;
    struct systemd systemd;
};

/* False if the current flag is another one. */
bool listening_take(struct listening *listening, struct arguments *arguments);
/* After the last flag, and before any file is opened. Bad usage ends the process. */
void listening_settle(struct listening *listening, const struct arguments *arguments,
                      bool has_tickets);

/*
 * Listens, and fills in its part of the options. It adds up to PORT_LIMIT to `listeners`, which are
 * those of the options. Close it in any case.
 */
MUST_CHECK bool listening_open(struct listening *listening, struct listener *listeners,
                               struct supervisor_options *options, struct error *error);
/* Tells the operator and the service manager that clients are being served. */
void listening_announce(const struct listening *listening);
/* New clients are refused at once, except on systemd's sockets, where they await our successor. */
void listening_stop(struct listening *listening);
void listening_close(struct listening *listening);
