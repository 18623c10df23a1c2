/* Has bubblewrap build the view and start the shim in it. */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"
#include "sandbox/resources/scratch.h"

#define NAMESPACE_ADVICE                                                                           \
    "`run` needs unprivileged user namespaces: raise the sysctl user.max_user_namespaces, or, "    \
    "where kernel.apparmor_restrict_unprivileged_userns is 1 (Ubuntu), install the profile "       \
    "packaging/apparmor/keyhole"

/* Where it is, or should be. */
const char *bubblewrap_locate(void);

/* Whether our uid is the kernel's root, whatever number a user namespace shows for it. */
bool owns_kernel_settings(void);

/* Adds bubblewrap's absolute path and its arguments. Call this outside the new user namespace. */
MUST_CHECK bool bubblewrap_make_command(const struct view *view, const struct scratch *scratch,
                                        bool makes_namespaces, int channel, struct words *command,
                                        struct error *error);

/* Its standard error becomes `complaints`. Returns only on failure. */
void bubblewrap_execute(const struct words *command, const struct view *view, int channel,
                        int complaints, struct error *error);

/* Makes an error of a line that bubblewrap wrote, adding what to do where that is known. */
void bubblewrap_explain(struct slice complaint, struct error *error);
