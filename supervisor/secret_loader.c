#include "supervisor/secret_loader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "config/state.h"
#include "credentials/token/helper.h"
#include "lib/base/file.h"
#include "lib/base/words.h"
#include "policy/login.h"
#include "supervisor/executables.h"
#include "supervisor/signer.h"

enum {
    /* A file that is rewritten in place is missing or empty for a moment. */
    FILE_ATTEMPTS = 5,
    FILE_PAUSE = 50,         /* milliseconds */
    FAILURE_LIFETIME = 1000, /* so that an agent cannot set off a failing helper at will */
};

struct source {
    struct secret_loader *loader;
    const struct secret *secret;
    uint32_t answers; /* that this broker has been sent */
    bool busy;
    bool warned[2]; /* about each of its files */
    unsigned attempts;
    struct token_fingerprint rejected; /* for the next token helper, if an origin answered 401 */
    struct timer retry;
    struct helper command;
    struct helper token;
    struct store_request stored;
    /* For sessions. */
    struct list waits;
    int kept;            /* a command's last answer, or -1 */
    struct timer expiry; /* set while that, or its failure, stands */
    struct helper check; /* of an SSH key, */
    int unchecked;       /* which waits here meanwhile */
};

static size_t index_of(const struct source *source)
{
    return (size_t)(source - source->loader->sources);
}

/* The operator hears of a change, and not of each attempt. An early failure stops the start. */
static void note_outcome(struct secret_loader *loader, size_t index, const char *problem)
{
    secret_set bit = (secret_set)1 << index;
    const char *name = loader->policy->secrets[index].name.data;
    bool failed = problem[0] != '\0';
    struct error text;
    if (failed)
        error_format(&text, "secret %s: %s", name, problem);
    else
        error_format(&text, "secret %s is available again", name);
    if (loader->options->tenant_connections) /* other policies may have secrets of the same names */
        error_format_context(&text, "policy %s", loader->policy->name.data);

    metrics_count(loader->options->metrics,
                  failed ? METRICS_SECRET_FAILED : METRICS_SECRET_REFRESHED);
    if (failed)
        loader->sources[index].stored.stamp = (struct store_stamp){0}; /* so that a value is sent */
    if (failed && !loader->failing)
        loader->first_failure = text;
    if ((loader->taken & bit) && failed != ((loader->failing & bit) != 0))
        supervisor_notice(loader->options, "%s", text.message);
    loader->taken |= bit;
    loader->failing = failed ? loader->failing | bit : loader->failing & ~bit;
}

/* Moves a helper's output, unread, into a file that any number of sessions can read. Or -1. */
static int keep_output(int output, struct error *error)
{
    int file = memory_file_empty("keyhole-value", error);
    if (file >= 0 &&
        ((splice(output, NULL, file, NULL, 2 * SECRET_LIMIT + 1, SPLICE_F_NONBLOCK) < 0 &&
          errno != EAGAIN && !error_system(error, "cannot keep its helper's output")) ||
         !write_and_seal(file, &(struct buffer){0}, error)))
        descriptor_close(&file);
    return file;
}

static void forget_output(struct timer *timer)
{
    descriptor_close(&CONTAINER_OF(timer, struct source, expiry)->kept);
}

/* `problem` is empty if the descriptor is good. */
static void answer_sessions(struct source *source, int descriptor, const char *problem)
{
    struct secret_loader *loader = source->loader;
    bool failed = descriptor < 0 || problem[0];
    if (failed)
        descriptor_close(&source->kept);
    if (source->secret->source == SOURCE_COMMAND)
        timer_set(&source->expiry, failed ? FAILURE_LIFETIME : source->secret->ttl);
    source->stored.stamp = (struct store_stamp){0}; /* each session needs the value itself */
    if (!loader->options->without_secrets)
        note_outcome(loader, index_of(source), problem);
    for (struct link *link = NULL; (link = list_shift(&source->waits));) {
        struct secret_wait *wait = CONTAINER_OF(link, struct secret_wait, link);
        wait->ready(wait, failed ? -1 : descriptor);
    }
    task_schedule(source->command.loop, loader->on_outcome);
}

static void on_key_checked(struct helper *helper, int output, const struct error *problem)
{
    struct source *source = CONTAINER_OF(helper, struct source, check);
    descriptor_close(&output);
    source->busy = false;
    SCOPED_DESCRIPTOR key = source->unchecked;
    if (!source->loader->is_closing)
        answer_sessions(source, key, problem->message);
}

static void deliver_to_sessions(struct source *source, int descriptor, const struct error *problem)
{
    struct error error = problem ? *problem : (struct error){0};
    if (source->secret->source == SOURCE_COMMAND && descriptor >= 0)
        descriptor = source->kept = keep_output(descriptor, &error);
    if (descriptor >= 0 && source->secret->protocol == SESSION_SSH) {
        source->busy = true;
        source->unchecked = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
        signer_check(&source->check, source->secret, source->unchecked);
        return;
    }
    struct stat status;
    if (descriptor >= 0)
        error_format(&error, "%s",
                     fstat(descriptor, &status) == 0 && status.st_size ? "" : "it is empty");
    answer_sessions(source, descriptor, error.message);
}

/* Takes the descriptor. With neither that nor a problem, the last stored value still stands. */
static void deliver(struct source *source, int descriptor, const struct error *problem)
{
    const struct secret_loader *loader = source->loader;
    source->busy = false;
    if (source->secret->protocol) {
        if (!loader->is_closing)
            deliver_to_sessions(source, descriptor, problem);
    } else if (loader->broker_is_ready) {
        source->answers++;
        enum control_type type =
            descriptor < 0 && !problem ? CONTROL_SECRET_UNCHANGED : CONTROL_SECRET;
        child_send_about(loader->children[CHILD_BROKER], loader->generation, type,
                         (uint32_t)index_of(source),
                         descriptor < 0 && problem ? problem->message : NULL, descriptor);
    }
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
        supervisor_notice(source->loader->options,
                          "warning: others can read %s, the file of %s; chmod 600 it", files[i],
                          source->secret->name.data);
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
    deliver(source, descriptor, &problem);
}

static void fetch_agent(struct source *source)
{
    struct error problem = {""};
    deliver(source, signer_connect_agent(&problem), &problem);
}

static void on_stored(struct store_request *request, int value, const struct error *problem)
{
    deliver(CONTAINER_OF(request, struct source, stored), value, problem);
}

static void on_token(struct helper *helper, int output, const struct error *problem)
{
    deliver(CONTAINER_OF(helper, struct source, token), output, problem);
}

static void fetch_token(struct source *source, int credential)
{
    const struct secret_loader *loader = source->loader;
    int channel[2];
    struct error error;
    if (!child_make_pair(SOCK_SEQPACKET, channel, &error)) {
        deliver(source, -1, &error);
        return;
    }
    child_send_about(loader->children[CHILD_CONNECTOR], loader->generation, CONTROL_TOKEN_CONNECTS,
                     0, loader->policy->name.data, channel[0]);
    descriptor_close(&channel[0]);
    SCOPED_STRING index = format_string("%zu", index_of(source));
    struct token_fingerprint rejected = source->rejected;
    source->rejected = (struct token_fingerprint){0};
    struct process_plan plan = {
        .arguments = (const char *[]){"keyhole-token", index,
                                      loader->store->state ? loader->store->state : "",
                                      rejected.text[0] ? rejected.text : NULL, NULL},
        .descriptors = {credential, [TOKEN_POLICY_DESCRIPTOR] = loader->policy_file,
                        [TOKEN_STORE_KEY_DESCRIPTOR] =
                            loader->uses_store ? loader->store->access.key : -1,
                        [TOKEN_CONNECT_DESCRIPTOR] = channel[1]},
        .descriptor_count = TOKEN_CONNECT_DESCRIPTOR + 1,
    };
    executables_fill_plan(&plan);
    helper_start(&source->token, &plan, true, source->secret->timeout);
    descriptor_close(&channel[1]);
}

static void on_command(struct helper *helper, int output, const struct error *problem)
{
    struct source *source = CONTAINER_OF(helper, struct source, command);
    if (output < 0 || !source->secret->token || source->loader->is_closing) {
        deliver(source, output, problem);
        return;
    }
    fetch_token(source, output);
    descriptor_close(&output);
}

static void fetch_command(struct source *source)
{
    const struct secret *secret = source->secret;
    SCOPED(words_free) struct words environment = {0};
    struct error ignored;
    SCOPED_STRING home = home_folder(&ignored);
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
}

/* Delivers once, perhaps before it returns. Joins a fetch that is under way. */
static void fetch(struct source *source)
{
    const struct secret *secret = source->secret;
    if (source->loader->options->without_secrets) {
        deliver(source, -1, &(struct error){"it is withheld"});
        return;
    }
    if (source->busy)
        return;
    source->busy = true;
    source->attempts = 0;
    warn_if_public(source);

    if (clock_now() < source->token.retry_at)
        deliver(source, -1,
                &(struct error){"the token endpoint has asked for a pause, with Retry-After"});
    else if (secret->source == SOURCE_COMMAND)
        fetch_command(source);
    else if (secret->token)
        fetch_token(source, -1);
    else if (secret->source == SOURCE_AGENT)
        fetch_agent(source);
    else if (secret->source == SOURCE_FILE)
        fetch_file(&source->retry);
    else
        store_reader_ask(source->loader->store, &source->stored);
}

bool secret_loader_open(struct secret_loader *loader, struct loop *loop, struct error *error)
{
    const struct policy *policy = loader->policy;
    loader->sources = allocate(policy->secret_count * sizeof *loader->sources);
    for (size_t i = 0; i < policy->secret_count; i++) {
        struct source *source = &loader->sources[i];
        source->loader = loader;
        source->secret = &policy->secrets[i];
        source->command = (struct helper){.loop = loop, .done = on_command};
        source->token = (struct helper){.loop = loop, .done = on_token};
        source->stored = (struct store_request){source->secret->store_name, .done = on_stored};
        timer_init(&source->retry, loop, fetch_file);
        source->check = (struct helper){.loop = loop, .done = on_key_checked};
        source->kept = -1;
        timer_init(&source->expiry, loop, forget_output);
    }
    return loader->options->without_secrets ||
           store_reader_unlock(loader->store, policy, &loader->uses_store, error);
}

bool secret_loader_is_idle(const struct secret_loader *loader)
{
    for (size_t i = 0; loader->sources && i < loader->policy->secret_count; i++) {
        if (loader->sources[i].busy)
            return false;
    }
    return true;
}

void secret_loader_close(struct secret_loader *loader)
{
    loader->is_closing = true;
    loader->broker_is_ready = false;
    for (size_t i = 0; loader->sources && i < loader->policy->secret_count; i++) {
        struct source *source = &loader->sources[i];
        timer_cancel(&source->retry);
        timer_cancel(&source->expiry);
        descriptor_close(&source->kept);
        list_remove(&source->stored.link);
        helper_kill(&source->command, "was stopped");
        helper_kill(&source->check, "was stopped");
        /* A token helper is left to finish: it may have a rotated refresh token to save. */
        while (source->command.pid || source->check.pid || source->token.pid)
            loop_turn(source->command.loop);
    }
    free(loader->sources);
}

void secret_loader_begin(struct secret_loader *loader)
{
    loader->broker_is_ready = true;
    for (size_t i = 0; i < loader->policy->secret_count; i++) {
        if (loader->policy->secrets[i].protocol && loader->taken >> i & 1)
            continue;
        loader->sources[i].answers = 0;
        loader->sources[i].stored.stamp = (struct store_stamp){0};
        fetch(&loader->sources[i]);
    }
}

bool secret_loader_take(struct secret_loader *loader, const struct control_message *message)
{
    size_t index = message->number % POLICY_SECRET_LIMIT;
    if (index >= loader->policy->secret_count || loader->policy->secrets[index].protocol)
        return false;
    if (message->type == CONTROL_SECRET_TAKEN) {
        if (!loader->options->without_secrets)
            note_outcome(loader, index, message->text);
        return true;
    }
    if (message->type != CONTROL_REFRESH)
        return false;
    /* Otherwise the worker asked before it saw the latest answer, which is on its way. */
    struct source *source = &loader->sources[index];
    if (message->number == control_refresh_number(index, source->answers)) {
        slice_to_string(slice_of(message->text), source->rejected.text,
                        sizeof source->rejected.text);
        fetch(source);
    }
    return true;
}

bool secret_loader_is_settled(const struct secret_loader *loader)
{
    return loader->options->without_secrets || loader->failing ||
           (size_t)__builtin_popcountll(loader->taken) == loader->policy->secret_count;
}

void secret_loader_ask(struct secret_loader *loader, size_t index, struct secret_wait *wait)
{
    struct source *source = &loader->sources[index];
    REQUIRE(source->secret->protocol);
    if (source->expiry.deadline) {
        wait->ready(wait, source->kept);
        return;
    }
    list_append(&source->waits, &wait->link);
    fetch(source);
}
