/* What a service manager hands over and is told: sd_listen_fds(3) and sd_notify(3). */
#pragma once

#include <sys/un.h>

#include "lib/url/address.h"

enum {
    SYSTEMD_FIRST_DESCRIPTOR = 3,
};

/* {0} is no manager. */
struct systemd {
    size_t socket_count;
    struct sockaddr_un notify;
    size_t notify_length; /* 0 if nobody wants to be told */
};

/* Reads the manager's variables, and unsets them so that no child inherits them. */
MUST_CHECK bool systemd_read_environment(struct systemd *systemd, struct error *error);

/*
 * Checks that an inherited descriptor is a listening TCP or Unix stream socket that has a file, and
 * sets it up like one of our own. `endpoint` has ADDRESS_NONE for a Unix socket.
 */
MUST_CHECK bool systemd_adopt(int descriptor, struct endpoint *endpoint, struct error *error);

/* A failure is reported, and the manager's own timeout deals with it. */
void systemd_tell(const struct systemd *systemd, const char *state);
void systemd_tell_reloading(const struct systemd *systemd);
