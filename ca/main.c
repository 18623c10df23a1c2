/*
 * The CA process: the only one that holds the CA's key. It signs leaves for the proxy's key, and
 * reads nothing but a host name and a public key (ipc/mint.h). It has no policy: a refusal is
 * delivered inside TLS, so names that are refused need leaves too.
 */
#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#include "credentials/ca/authority.h"
#include "ipc/mint.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "worker/startup.h"

static struct loop *loop;
static struct authority *in_force;
static struct authority *staged;     /* by a reload, until it is known to have succeeded */
static struct authority_files files; /* the key, until its certificate follows */
static struct watch channels[WORKER_LIMIT];

/* It gets one leaf, for the host that it was started for. */
struct session_channel {
    struct watch watch;
    struct destination name;
};

/* `only` is the one host that it may ask for, or null. */
static bool answer(int channel, struct slice input, const struct destination *only,
                   struct error *error)
{
    struct mint_request request;
    struct buffer certificates = {0};
    struct buffer output = {0};
    bool ok = (mint_request_decode(input, &request) ||
               error_set(error, "a malformed request for a certificate")) &&
              (!only || slice_equal(destination_host(only), destination_host(&request.name))) &&
              authority_mint(in_force, destination_host(&request.name), request.public_key,
                             &certificates, error);
    if (ok) {
        mint_answer_encode(
            &(struct mint_answer){authority_mint_cost(in_force), buffer_slice(&certificates)},
            &output);
        ok = packet_send(channel, buffer_slice(&output), -1) || errno != EAGAIN ||
             error_set(error, "certificates are asked for and not collected");
    }
    buffer_free(&output);
    buffer_free(&certificates);
    return ok;
}

static void on_request(struct watch *channel)
{
    struct error error;
    char space[MINT_REQUEST_LIMIT];
    struct packet packet;
    int socket = watch_descriptor(channel);
    enum packet_result result = packet_receive(socket, false, space, sizeof space, &packet);
    descriptor_close(&packet.descriptor);
    if (result == PACKET_RECEIVED && !answer(socket, packet.bytes, NULL, &error)) {
        control_tell(CONTROL_BREACH, CHILD_PROXY, error.message);
        result = PACKET_ENDED;
    }
    if (result == PACKET_ENDED)
        watch_close(channel);
}

static void open_channel(struct watch *channel, int socket)
{
    watch_close(channel);
    watch_init(channel, loop, socket, WATCH_READ, on_request);
    watch_start(channel);
}

static void on_session_request(struct watch *watch)
{
    struct session_channel *channel = CONTAINER_OF(watch, struct session_channel, watch);
    struct error ignored;
    char space[MINT_REQUEST_LIMIT];
    struct packet packet;
    int socket = watch_descriptor(watch);
    if (packet_receive(socket, false, space, sizeof space, &packet) == PACKET_RECEIVED)
        (void)answer(socket, packet.bytes, &channel->name, &ignored);
    descriptor_close(&packet.descriptor);
    watch_close(watch);
    free(channel);
}

static void open_session_channel(const char *text, int socket)
{
    struct session_channel *channel = allocate(sizeof *channel);
    REQUIRE(!destination_parse(SCHEME_TCP, slice_before(slice_of(text), ' '), &channel->name));
    watch_init(&channel->watch, loop, socket, WATCH_READ, on_session_request);
    watch_start(&channel->watch);
}

static bool stage(struct error *error)
{
    authority_free(staged);
    staged = authority_load(&files, error);
    descriptor_close(&files.key);
    return staged && (!files.is_unchecked || authority_check(staged, STDERR_FILENO, error));
}

static void settle(bool adopt)
{
    REQUIRE(staged || !adopt);
    authority_free(adopt ? in_force : staged);
    if (adopt)
        in_force = staged;
    staged = NULL;
}

static bool take(struct startup *startup, struct control_message *message, struct error *error)
{
    (void)startup;
    switch (message->type) {
    case CONTROL_AUTHORITY_KEY:
        files.key = control_take_descriptor(message);
        files.is_unchecked = message->number != 0;
        break;
    case CONTROL_AUTHORITY_CERTIFICATE:
        files.certificate = message->descriptor;
        files.is_supplied = message->number != 0;
        return stage(error);
    case CONTROL_AUTHORITY_SWITCH:
        settle(message->number != 0);
        break;
    case CONTROL_SESSION_CERTIFICATES:
        open_session_channel(message->text, control_take_descriptor(message));
        break;
    default:
        REQUIRE(message->type == CONTROL_CERTIFICATES && message->number < WORKER_LIMIT);
        open_channel(&channels[message->number], control_take_descriptor(message));
    }
    return true;
}

static bool prepare(struct startup *startup, struct error *error)
{
    (void)startup;
    settle(true);
    loop = loop_new(error);
    return loop != NULL;
}

int main(void)
{
    static struct startup startup = {CHILD_CA, .take = take, .prepare = prepare};
    program_init();
    startup_begin(CHILD_CA);
    /* Freeing its tables at exit would only delay the end of a run. */
    (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    startup_configure(&startup);
    startup_listen(&startup, loop);
    loop_run(loop);
    settle(false);
    authority_free(in_force);
    return EXIT_SUCCESS;
}
