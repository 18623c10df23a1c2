#include "worker/startup.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/net/spare.h"

void startup_fail(const struct error *error)
{
    if (!control_send(CONTROL_DESCRIPTOR, 0, CONTROL_FAILED, 0, error->message, -1))
        report("%s", error->message);
    _exit(EXIT_FAILURE);
}

size_t startup_begin(enum child_kind kind)
{
    struct error error;
    if (!confine_memory(&error))
        startup_fail(&error);

    char *name = format_string("keyhole-%s", child_kind_name(kind));
    (void)prctl(PR_SET_NAME, name);
    free(name);

    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
    descriptors_keep_spare(files.rlim_max);
    return files.rlim_max;
}

static bool take(struct startup *startup, struct control_message *message, struct error *error)
{
    REQUIRE(control_may_go_to(message, startup->kind));
    bool ok = true;
    if (message->type == CONTROL_SYNC && !startup->start_threads)
        control_tell(CONTROL_SYNCED, 0, NULL);
    else if (message->type == CONTROL_DRAIN && !startup->start_threads)
        loop_stop(startup->control.loop);
    else
        ok = startup->take(startup, message, error);
    descriptor_close(&message->descriptor);
    return ok;
}

static bool read_configuration(struct startup *startup, struct error *error)
{
    struct control_message message;
    while (control_receive(CONTROL_DESCRIPTOR, true, &message) == PACKET_RECEIVED) {
        if (message.type == CONTROL_START)
            return true;
        if (!take(startup, &message, error))
            return false;
    }
    return error_set(error, "keyhole-%s is started by keyhole itself",
                     child_kind_name(startup->kind));
}

void startup_configure(struct startup *startup)
{
    static const enum confinement confinements[] = {
        [CHILD_CONNECTOR] = CONFINE_CONNECTOR, [CHILD_CA] = CONFINE_KEY_HOLDER,
        [CHILD_BROKER] = CONFINE_BROKER,       [CHILD_PROXY] = CONFINE_PROXY,
        [CHILD_POSTGRES] = CONFINE_KEY_HOLDER, [CHILD_SSH] = CONFINE_KEY_HOLDER,
    };
    struct error error;
    if (!read_configuration(startup, &error) || !startup->prepare(startup, &error))
        startup_fail(&error);
    if (startup->kind != CHILD_CONNECTOR)
        confine_network(startup->needs_user_ids);
    if (!confine_privileges(&error) ||
        (startup->start_threads && !startup->start_threads(startup, &error)) ||
        !confine_system_calls(startup->relays_tls ? CONFINE_VIA : confinements[startup->kind],
                              &error))
        startup_fail(&error);
    control_tell(CONTROL_READY, 0, NULL);
}

static void on_control(struct watch *watch)
{
    struct error error;
    struct control_message message;
    enum packet_result result = control_receive(CONTROL_DESCRIPTOR, false, &message);
    /* With no supervisor there is no audit log, so nothing more may pass. */
    if (result == PACKET_ENDED)
        _exit(EXIT_FAILURE);
    if (result == PACKET_RECEIVED &&
        !take(CONTAINER_OF(watch, struct startup, control), &message, &error))
        control_tell(CONTROL_FAILED, 0, error.message);
}

void startup_listen(struct startup *startup, struct loop *loop)
{
    watch_init(&startup->control, loop, CONTROL_DESCRIPTOR, WATCH_READ, on_control);
    watch_start(&startup->control);
}
