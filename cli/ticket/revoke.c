/* keyhole ticket revoke: adds to the list, and has the instances that read it do so now. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/instances/instances.h"
#include "cli/ticket/actions.h"
#include "cli/ticket/input.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "supervisor/ticket_files.h"

enum {
    CONFIRMATION_TIMEOUT = 30 * 1000, /* milliseconds */
};

struct revocation {
    struct ticket target; /* with no id, all of the holder's; with neither, nothing */
    bool is_on_input;
    bool may_create;
    const char *list;
    const char *log;
};

static void take_operand(struct arguments *arguments, const char *operand,
                         struct revocation *revocation)
{
    revocation->is_on_input = strcmp(operand, "-") == 0;
    if (revocation->is_on_input)
        return;
    if (!ticket_id_is_valid(slice_of(operand)))
        arguments_fail(arguments,
                       "an id is %d hex digits, as in the audit log; for a holder, use --name",
                       TICKET_ID_LENGTH);
    slice_to_string(slice_of(operand), revocation->target.id, sizeof revocation->target.id);
}

static void read_flags(struct arguments *arguments, struct revocation *revocation)
{
    const char *holder = NULL;
    unsigned targets = 0;
    for (;;) {
        if (!arguments_next(arguments)) {
            if (arguments->next >= arguments->count)
                break;
            take_operand(arguments, arguments->items[arguments->next++], revocation);
            targets++;
        } else if (arguments_value(arguments, "--name", &holder)) {
            ticket_action_check_holder(arguments, holder);
            slice_to_string(slice_of(holder), revocation->target.holder,
                            sizeof revocation->target.holder);
            targets++;
        } else if (!arguments_value(arguments, "--revocations", &revocation->list) &&
                   !arguments_switch(arguments, "--create", &revocation->may_create) &&
                   !arguments_value(arguments, "--audit", &revocation->log)) {
            arguments_reject(arguments);
        }
    }
    if (targets == 0 && !revocation->may_create && !isatty(STDIN_FILENO))
        revocation->is_on_input = true;
    else if (targets > 1 || (targets == 0 && !revocation->may_create))
        arguments_fail(arguments, "revoke takes one of: an id, - for a ticket on standard input, "
                                  "or --name WHO");
}

static int lock_folder_of(const char *path, struct error *error)
{
    struct path copy = path_format("%s", path);
    return ticket_files_lock(dirname(copy.text), error);
}

/* This needs a flag: an empty list in place of a lost one would revive all that it revoked. */
static bool create_list(const char *path, struct error *error)
{
    SCOPED_DESCRIPTOR lock = lock_folder_of(path, error);
    return lock >= 0 && (!ticket_file_is_absent(path) ||
                         file_replace(path, SLICE(REVOCATIONS_EMPTY), 0644, error));
}

static char *find_list(const struct revocation *revocation, struct error *error)
{
    if (revocation->list)
        return copy_string(revocation->list);
    SCOPED_STRING state = state_folder(error);
    if (!state || !ticket_files_make(state, error))
        return NULL;
    return format_string("%s/" REVOCATIONS_FILE, state);
}

/* Whoever could read the list must be able to read its successor. */
static bool save(const char *path, struct slice text, struct error *error)
{
    struct stat status;
    if (text.length > REVOCATIONS_SIZE_LIMIT)
        return error_set(error, "%s is full; remove the lines of tickets that have expired", path);
    if (stat(path, &status) < 0)
        return error_system(error, "%s", path);
    if (!file_replace(path, text, status.st_mode & 0777, error))
        return false;
    (void)!chown(path, geteuid() == 0 ? status.st_uid : (uid_t)-1, status.st_gid);
    return true;
}

static bool add_entry(const char *path, const struct ticket *target, struct error *error)
{
    SCOPED(buffer_free) struct buffer old = {0};
    SCOPED(buffer_free) struct buffer new = {0};
    SCOPED(revocations_free) struct revocations revocations = {0};
    SCOPED_DESCRIPTOR lock = lock_folder_of(path, error);
    if (lock < 0 || !ticket_files_read_list(path, &old, error))
        return false;
    if (!revocations_parse(buffer_slice(&old), &revocations, error))
        return error_wrap(error, "%s", path);
    if (table_get(&revocations.ids, slice_of(target->id)))
        return true;
    buffer_append(&new, slice_take(buffer_slice(&old), revocations.end));
    if (target->id[0])
        revocations_write_id(target->id, &new);
    else
        revocations_write_holder(target->holder, audit_clock() / 1000, &new);
    buffer_append(&new, slice_drop(buffer_slice(&old), revocations.end));
    return save(path, buffer_slice(&new), error);
}

static bool reads_list(const struct instance *instance, const char *path)
{
    SCOPED(buffer_free) struct buffer named = {0};
    decode_percent(&named, slice_of(protocol_string(instance->greeting, "revocations")), false);
    SCOPED_STRING theirs = realpath(buffer_string(&named), NULL);
    /* One that has not greeted may read it, and so is reported. */
    return !instance->greeting || (theirs && strcmp(theirs, path) == 0);
}

static bool confirm(struct instances *instances, struct error *error)
{
    instances_ask(instances, json_pack("{ss}", "command", "revocations"), CONFIRMATION_TIMEOUT);
    bool ok = true;
    LIST_EACH (link, &instances->all) {
        bool is_confirmed = instance_check_reply(INSTANCE_OF(link), error);
        SCOPED_STRING name = instance_describe(INSTANCE_OF(link));
        if (!is_confirmed)
            report("%s: not confirmed: %s", name, error->message);
        else
            (void)printf("%s: in force\n", name);
        ok &= is_confirmed;
    }
    return ok || error_set(error, "the list has the revocation, but an instance that has not "
                                  "confirmed it may still accept what was revoked");
}

static bool tell_readers(const char *path, struct error *error)
{
    SCOPED(instances_close) struct instances instances = {0};
    if (!instances_open(&instances, NULL, error) || !instances_gather(&instances, error))
        return false;
    LIST_EACH (link, &instances.all) {
        if (!reads_list(INSTANCE_OF(link), path))
            instance_free(INSTANCE_OF(link));
    }
    if (instances.all.count)
        return confirm(&instances, error);
    report("no running instance of yours reads %s; any other learns of this within a second "
           "of having that file",
           path);
    return true;
}

/* A log that cannot be written must not keep a ticket alive. */
static bool revoke_in(const char *path, const struct revocation *revocation, struct error *error)
{
    const struct ticket *target = &revocation->target;
    if (!add_entry(path, target, error))
        return false;
    SCOPED_STRING what = target->id[0]
                             ? format_string("ticket %s", target->id)
                             : format_string("every ticket issued to %s so far", target->holder);
    (void)printf("revoked %s\n", what);
    (void)fflush(stdout);
    struct error unlogged;
    bool is_logged = ticket_log_event(revocation->log, "revoked", target, what, &unlogged);
    if (!is_logged)
        report("%s", unlogged.message);
    return tell_readers(path, error) &&
           (is_logged || error_set(error, "the revocation holds, but is not in the audit log"));
}

int ticket_action_revoke(struct arguments *arguments)
{
    struct revocation revocation = {0};
    read_flags(arguments, &revocation);

    struct error error;
    struct buffer text = {0};
    bool ok = !revocation.is_on_input || ticket_read_input(&text, &revocation.target, &error);
    buffer_free(&text);
    SCOPED_STRING path = ok ? find_list(&revocation, &error) : NULL;
    ok = path && (!revocation.may_create || create_list(path, &error));
    /* Through a link, it is the file behind it that instances read. */
    SCOPED_STRING resolved = ok ? realpath(path, NULL) : NULL;
    if (ok && (revocation.target.id[0] || revocation.target.holder[0]))
        ok = revoke_in(resolved ? resolved : path, &revocation, &error);
    return command_finish(ok, &error);
}
