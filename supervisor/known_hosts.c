#include "supervisor/known_hosts.h"

#include "config/state.h"
#include "lib/base/file.h"
#include "policy/session_target.h"

enum {
    FILE_LIMIT = 8 * 1024 * 1024,
};

void known_hosts_list_files(const struct policy *policy, struct words *files)
{
    const struct session_target *target = policy->targets;
    while (target && target->protocol != SESSION_SSH)
        target = target->next;
    if (!target)
        return;
    struct error ignored;
    SCOPED_STRING home = home_folder(&ignored);
    if (home)
        WORDS_ADD(files, PATH("%s/.ssh/known_hosts", home));
    WORDS_ADD(files, "/etc/ssh/ssh_known_hosts");
}

bool known_hosts_read(struct policy *policy, struct error *error)
{
    SCOPED(words_free) struct words files = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    known_hosts_list_files(policy, &files);
    buffer_append(&text, policy->known_hosts);
    for (size_t i = 0; i < files.count; i++) {
        /* A file that cannot be read is an error, since it may revoke a key. */
        struct stat status;
        if (stat(files.items[i], &status) == 0 && S_ISREG(status.st_mode) &&
            !file_read_regular(files.items[i], FILE_LIMIT, &text, error))
            return false;
        buffer_put_u8(&text, '\n');
    }
    policy->known_hosts = arena_copy(&policy->arena, buffer_slice(&text));
    return true;
}
