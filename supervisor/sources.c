#include "supervisor/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "config/preset.h"
#include "config/state.h"
#include "credentials/store/store.h"
#include "credentials/store/update.h"
#include "credentials/token/helper.h"
#include "lib/base/file.h"
#include "lib/base/words.h"
#include "supervisor/executables.h"
#include "supervisor/helper.h"

enum {
    /* A file that is rewritten in place is missing or empty for a moment. */
    FILE_ATTEMPTS = 5,
    FILE_PAUSE = 50, /* milliseconds */
};

struct source {
    struct sources *sources;
    const struct secret *secret;
    bool busy;
    bool warned[2]; /* about each of its files */
    unsigned attempts;
    struct timer retry;
    struct helper command;
    struct helper token;
    struct store_request stored;
};

struct sources {
    struct loop *loop;
    const struct policy *policy;
    int policy_file;
    struct sources_owner owner;
    struct store_reader *store;
    bool uses_store;
    bool closing;
    struct source each[];
};

static size_t index_of(const struct source *source)
{
    return (size_t)(source - source->sources->each);
}

/* Takes the descriptor. */
static void deliver(struct source *source, int descriptor, const char *problem)
{
    const struct sources *sources = source->sources;
    source->busy = false;
    if (!sources->closing)
        sources->owner.deliver(sources->owner.context, index_of(source), descriptor,
                               descriptor < 0 ? problem : NULL);
    descriptor_close(&descriptor);
}

static void warn_if_public(struct source *source)
{
    const char *files[2];
    for (size_t i = secret_list_files(source->secret, files); i-- > 0;) {
        struct stat status;
        if (source->warned[i] || stat(files[i], &status) < 0 || !S_ISREG(status.st_mode) ||
            !(status.st_mode & S_IROTH))
            continue;
        source->warned[i] = true;
        char *text = format_string("warning: others can read %s, the file of %s; chmod 600 it",
                                   files[i], source->secret->name.data);
        source->sources->owner.warn(source->sources->owner.context, text);
        free(text);
    }
}

static void fetch_file(struct timer *timer)
{
    struct source *source = CONTAINER_OF(timer, struct source, retry);
    const char *path = source->secret->file;
    struct stat status = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    bool opened = descriptor >= 0 && fstat(descriptor, &status) == 0;
    bool in_flux = opened ? S_ISREG(status.st_mode) && status.st_size == 0 : errno == ENOENT;

    struct error problem;
    if (!opened)
        error_format_system(&problem, "%s", path);
    else
        error_format(&problem, "%s: not a regular file", path);
    if (in_flux && ++source->attempts < FILE_ATTEMPTS) {
        descriptor_close(&descriptor);
        timer_set(timer, FILE_PAUSE);
        return;
    }
    if (!opened || !S_ISREG(status.st_mode))
        descriptor_close(&descriptor);
    deliver(source, descriptor, problem.message);
}

static void on_stored(struct store_request *request, int value, const char *problem)
{
    deliver(CONTAINER_OF(request, struct source, stored), value, problem);
}

static void on_token(struct helper *helper, int output, const char *problem)
{
    deliver(CONTAINER_OF(helper, struct source, token), output, problem);
}

static bool open_channel(const struct sources *sources, int *channel, struct error *error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(error, "cannot make a socket pair");
    sources->owner.introduce(sources->owner.context, pair[0]);
    descriptor_close(&pair[0]);
    *channel = pair[1];
    return true;
}

static void fetch_token(struct source *source, int credential)
{
    const struct sources *sources = source->sources;
    int channel = -1;
    struct error error;
    if (!open_channel(sources, &channel, &error)) {
        deliver(source, -1, error.message);
        return;
    }
    char *index = format_string("%zu", index_of(source));
    struct process_plan plan = {
        .arguments = (const char *[]){"keyhole-token", index,
                                      sources->store->state ? sources->store->state : "", NULL},
        .descriptors = {credential, [TOKEN_POLICY_DESCRIPTOR] = sources->policy_file,
                        [TOKEN_STORE_KEY_DESCRIPTOR] =
                            sources->uses_store ? sources->store->access.key : -1,
                        [TOKEN_CONNECT_DESCRIPTOR] = channel},
        .descriptor_count = TOKEN_CONNECT_DESCRIPTOR + 1,
    };
    executables_fill_plan(&plan);
    helper_start(&source->token, &plan, true, source->secret->timeout);
    descriptor_close(&channel);
    free(index);
}

static void on_command(struct helper *helper, int output, const char *problem)
{
    struct source *source = CONTAINER_OF(helper, struct source, command);
    if (output < 0 || !source->secret->token || source->sources->closing) {
        deliver(source, output, problem);
        return;
    }
    fetch_token(source, output);
    descriptor_close(&output);
}

static void fetch_command(struct source *source)
{
    const struct secret *secret = source->secret;
    struct words environment = {0};
    struct error ignored;
    char *home = home_folder(&ignored);
    words_set(&environment, SLICE("PATH"), SLICE("/usr/local/bin:/usr/bin:/bin"));
    if (home)
        words_set(&environment, SLICE("HOME"), slice_of(home));
    for (const char *const *request = secret->command_variables; request && *request; request++) {
        struct slice name;
        struct slice value;
        if (slice_cut(slice_of(*request), '=', &name, &value))
            words_set(&environment, name, value);
        else if (getenv(*request))
            words_set(&environment, name, slice_of(getenv(*request)));
    }

    struct process_plan plan = {
        .program = secret->command[0],
        .arguments = secret->command,
        .environment = (const char *const *)environment.items,
        .descriptors = {-1},
        .descriptor_count = 3,
    };
    helper_start(&source->command, &plan, false, secret->timeout);
    words_free(&environment);
    free(home);
}

void sources_fetch(struct sources *sources, size_t index)
{
    REQUIRE(index < sources->policy->secret_count);
    struct source *source = &sources->each[index];
    const struct secret *secret = source->secret;
    if (source->busy)
        return;
    source->busy = true;
    source->attempts = 0;
    warn_if_public(source);

    if (clock_now() < source->token.retry_at)
        deliver(source, -1, "the token endpoint has asked for a pause, with Retry-After");
    else if (secret->source == SOURCE_COMMAND)
        fetch_command(source);
    else if (secret->token)
        fetch_token(source, -1);
    else if (secret->source == SOURCE_FILE)
        fetch_file(&source->retry);
    else
        store_reader_ask(sources->store, &source->stored);
}

void sources_forget(struct sources *sources, size_t index)
{
    sources->each[index].stored.stamp = (struct store_stamp){0};
}

/* Checked before the key is opened, so that nobody types a passphrase only to be told this. */
static bool check_stored(const struct sources *sources, struct slice name, struct error *error)
{
    bool found = false;
    return (!sources->store->state || store_has(sources->store->state, name, &found, error)) &&
           (found || error_set(error, "the store has no secret %.*s; run: keyhole secret set %.*s",
                               SLICE_PRINT(name), SLICE_PRINT(name)));
}

static bool check_needs_no_prompt(const struct sources *sources, struct error *error)
{
    struct store_snapshot snapshot;
    bool ok = store_snapshot_take(sources->store->state, &snapshot, error) &&
              (snapshot.contents.header.source != STORE_KEY_PASSPHRASE ||
               error_set(error, "the store needs its passphrase; restart keyhole to use it"));
    store_snapshot_free(&snapshot);
    return ok;
}

static bool open_store(struct sources *sources, struct error *error)
{
    struct store_access *store = &sources->store->access;
    if (!presets_check_secrets(sources->policy, error))
        return false;
    for (size_t i = 0; i < sources->policy->secret_count; i++) {
        const struct secret *secret = &sources->policy->secrets[i];
        struct slice names[] = {secret->store_name, secret->extra_store_name};
        for (size_t j = 0; j < COUNT_OF(names); j++) {
            sources->uses_store |= names[j].length > 0;
            if (names[j].length && !check_stored(sources, names[j], error))
                return false;
        }
    }
    if (!sources->uses_store)
        return true;
    if (store->key < 0 && (store->may_prompt || check_needs_no_prompt(sources, error)))
        store->key = store_open_key(sources->store->state, error);
    return store->key >= 0;
}

struct sources *sources_new(struct loop *loop, const struct policy *policy, int policy_file,
                            struct store_reader *store, struct sources_owner owner,
                            struct error *error)
{
    struct sources *sources =
        allocate(sizeof *sources + policy->secret_count * sizeof *sources->each);
    *sources = (struct sources){loop, policy, policy_file, owner, .store = store};
    for (size_t i = 0; i < policy->secret_count; i++) {
        struct source *source = &sources->each[i];
        source->sources = sources;
        source->secret = &policy->secrets[i];
        source->command = (struct helper){.loop = loop, .done = on_command};
        source->token = (struct helper){.loop = loop, .done = on_token};
        source->stored = (struct store_request){source->secret->store_name, .done = on_stored};
        timer_init(&source->retry, loop, fetch_file);
    }
    if ((store->state || state_folder_find(&store->state, error)) && open_store(sources, error))
        return sources;
    sources_free(sources);
    return NULL;
}

bool sources_are_idle(const struct sources *sources)
{
    for (size_t i = 0; sources && i < sources->policy->secret_count; i++) {
        if (sources->each[i].busy)
            return false;
    }
    return true;
}

void sources_free(struct sources *sources)
{
    if (!sources)
        return;
    sources->closing = true;
    for (size_t i = 0; i < sources->policy->secret_count; i++) {
        struct source *source = &sources->each[i];
        timer_cancel(&source->retry);
        store_request_cancel(&source->stored);
        helper_kill(&source->command, "was stopped");
        /* A token helper is left to finish: it may have a rotated refresh token to save. */
        while (source->command.pid || source->token.pid)
            loop_turn(sources->loop);
    }
    free(sources);
}
