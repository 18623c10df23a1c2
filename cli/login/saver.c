#include "cli/login/saver.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "credentials/store/store.h"
#include "credentials/store/update.h"
#include "credentials/token/credential_source.h"
#include "lib/base/confine.h"
#include "lib/base/packet.h"
#include "lib/base/process.h"
#include "lib/base/reader.h"
#include "policy/login.h"

struct job {
    const char *state;
    const char *name;
    int key;
    int ends[2];
};

static int lock_login(const char *state, const char *name, struct error *error)
{
    return credential_source_lock(&(struct credential_source){NULL, slice_of(name), state}, error);
}

/* An empty one is removed. */
static bool write_profile(const char *state, const char *name, struct slice profile,
                          struct error *error)
{
    struct path path = path_format("%s/" LOGIN_FOLDER "/%s", state, name);
    if (!profile.length)
        return unlink(path.text) == 0 || errno == ENOENT || error_system(error, "%s", path.text);
    return folder_make(PATH("%s/" LOGIN_FOLDER, state), error) &&
           file_replace(path.text, profile, 0600, error);
}

static bool save(const struct job *job, struct slice packet, struct error *error)
{
    struct reader reader = reader_of(packet);
    struct store_change change = {slice_of(job->name), .value = reader_string(&reader)};
    struct slice profile = reader_string(&reader);
    if (!reader_done(&reader))
        return error_set(error, "the broker sent a malformed login");
    SCOPED_DESCRIPTOR lock = lock_login(job->state, job->name, error);
    return lock >= 0 && store_write_entries(job->state, job->key, &change, 1, error) &&
           write_profile(job->state, job->name, profile, error);
}

/* It ends with the socket, and not with a Ctrl-C that is meant for the client. */
static bool save_each(const void *argument, struct error *error)
{
    static char space[2 * (STORE_VALUE_LIMIT + LOGIN_PROFILE_LIMIT)];
    const struct job *job = argument;
    signals_block_all();
    (void)prctl(PR_SET_NAME, "keyhole-saver");
    close(job->ends[1]);
    if (!confine_memory(error))
        return false;
    bool ok = error_set(error, "the client did not log in, so nothing was stored");
    struct packet packet;
    while (packet_receive(job->ends[0], true, space, sizeof space, &packet) == PACKET_RECEIVED)
        ok = save(job, packet.bytes, error);
    return ok;
}

bool saver_start(struct saver *saver, const char *state, const char *name, struct error *error)
{
    bool existed = false;
    if (!store_create(state, STORE_KEY_FILE, SLICE(""), &existed, error))
        return false;
    SCOPED_DESCRIPTOR key = store_open_key(state, error);
    struct job job = {state, name, key, {-1, -1}};
    bool ok = key >= 0 &&
              (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, job.ends) == 0 ||
               error_system(error, "cannot make a socket pair")) &&
              forked_start(&saver->process, save_each, &job, error);
    descriptor_close(&job.ends[0]);
    if (!ok)
        descriptor_close(&job.ends[1]);
    saver->socket = job.ends[1];
    return ok;
}

bool saver_finish(struct saver *saver, struct error *error)
{
    (void)shutdown(saver->socket, SHUT_WR);
    descriptor_close(&saver->socket);
    return forked_finish(&saver->process, error);
}

bool login_remove(const char *state, const char *name, struct error *error)
{
    SCOPED_DESCRIPTOR lock = lock_login(state, name, error);
    return lock >= 0 && store_remove_entry(state, slice_of(name), error) &&
           write_profile(state, name, (struct slice){0}, error);
}
