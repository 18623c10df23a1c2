/* What a command over SSH asks for, and which of the policy's rules are about it. No I/O. */
#pragma once

#include "policy/operation.h"
#include "policy/session_target.h"

struct ssh_git_command {
    const char *program;     /* such as git-upload-pack */
    struct slice path;       /* as the client wrote it; it means nothing to a shell in quotes */
    struct slice repository; /* the same, with no slash at either end */
    bool is_push;
};

/* Whether no server reads this path as another, or as an option. It has no slash at either end. */
bool ssh_is_repository(struct slice path);
/* Takes only what git itself would write. */
MUST_CHECK bool ssh_git_command_parse(struct slice text, struct ssh_git_command *command);
/* Adds the one form in which it is sent on. */
void ssh_git_command_write(const struct ssh_git_command *command, struct buffer *output);

/* Adds a server's name as known_hosts has it: HOST, or [HOST]:PORT. */
void ssh_host_write(const struct destination *destination, struct buffer *output);
/* Adds the text of the service that holds the rules for this account: USER@HOST:PORT. */
void ssh_account_write(struct slice user, const struct destination *destination,
                       struct buffer *output);
/* As services_match(), for the entries under the key ssh. */
const struct service_match *ssh_services_match(const struct policy *policy, struct slice user,
                                               const struct destination *destination,
                                               struct arena *arena);

/*
 * Whether git's rules are to judge this request, whose target is REPOSITORY/PROGRAM. They are if
 * the host has any. A push also is if the rules for HTTPS name the host and would refuse that push,
 * or send it without the host's secret.
 */
bool ssh_git_needs_entry(const struct policy *policy, const struct request *request, bool is_push);
/* Refuses if they are and no entry names its repository, or if a deny rule for HTTPS covers that.
 */
struct decision ssh_git_decide(const struct policy *policy, const struct request *request,
                               bool is_push);
