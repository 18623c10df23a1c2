/* The sandbox cannot reach LDAP, SSSD or systemd, so an account of theirs goes into its files. */
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/view.h"

enum {
    FILE_LIMIT = 64 * 1024 * 1024,
};

static bool is_field(const char *text)
{
    return text && !strpbrk(text, ":\n");
}

/* Some name services give out the password's hash, so that field is never copied. */
static char *describe_user(void)
{
    const struct passwd *user = getpwuid(getuid());
    /* A container's uid may have no account at all, and ssh does not start without one. */
    if (!user || !is_field(user->pw_name))
        return format_string("user:x:%u:%u::/:/bin/sh\n", getuid(), getgid());
    return format_string("%s:x:%u:%u:%s:%s:%s\n", user->pw_name, user->pw_uid, user->pw_gid,
                         is_field(user->pw_gecos) ? user->pw_gecos : "",
                         is_field(user->pw_dir) ? user->pw_dir : "/",
                         is_field(user->pw_shell) ? user->pw_shell : "");
}

static char *describe_group(void)
{
    const struct group *group = getgrgid(getgid());
    return group && is_field(group->gr_name)
               ? format_string("%s:x:%u:\n", group->gr_name, group->gr_gid)
               : NULL;
}

/* In both files the number is the third field. */
static bool has_number(struct slice text, uint64_t wanted)
{
    for (struct slice line; slice_next(&text, '\n', &line);) {
        struct slice field = {0};
        for (int i = 0; i < 3; i++)
            slice_cut(line, ':', &field, &line);
        uint64_t number = 0;
        if (slice_to_number(field, UINT32_MAX, &number) && number == wanted)
            return true;
    }
    return false;
}

static bool complete(struct view_entry *entry, uint64_t number, char *(*describe)(void),
                     struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (!descriptor_read_all(entry->descriptor, FILE_LIMIT, &text, error))
        return error_wrap(error, "%s", entry->target);
    struct slice lines = buffer_slice(&text);
    SCOPED_STRING line = has_number(lines, number) ? NULL : describe();
    if (!line)
        return true;
    if (lines.length && !slice_ends_with(lines, SLICE("\n")))
        buffer_put_u8(&text, '\n');
    buffer_append(&text, slice_of(line));
    descriptor_close(&entry->descriptor);
    entry->descriptor = memory_file("view", buffer_slice(&text), error);
    return entry->descriptor >= 0;
}

bool view_add_account(struct view *view, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        if (entry->kind == ENTRY_FILE && strcmp(entry->target, "/etc/passwd") == 0)
            ok = complete(entry, getuid(), describe_user, error);
        else if (entry->kind == ENTRY_FILE && strcmp(entry->target, "/etc/group") == 0)
            ok = complete(entry, getgid(), describe_group, error);
    }
    return ok;
}
