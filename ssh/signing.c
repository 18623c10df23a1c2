#include "ssh/signing.h"

#include <sodium.h>

#include "filter/operation.h"
#include "ipc/signer.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "ssh/connection.h"

enum {
    PAYLOAD_LIMIT = 16 * 1024 * 1024,
    START_LIMIT = 72,  /* "object ", a SHA-256 in hex, and a newline */
    LOGGED_BYTES = 16, /* of the digest */
};

static crypto_hash_sha512_state hash;
static uint8_t digest[SIGNER_DIGEST_SIZE];
static size_t length;
static struct buffer start;
static int signer = -1;

bool signing_is_served(const struct connection *connection)
{
    return destination_signs_for_git(&connection->session->exchange.destination);
}

void signing_take_signer(struct connection *connection, int socket)
{
    signer = socket;
    wake_up(&connection->wake);
}

/* Whether all of it has come. */
static bool read_payload(struct channel *channel)
{
    if (length == 0)
        crypto_hash_sha512_init(&hash);
    for (channel_read(channel); buffer_length(&channel->input[DATA]); channel_read(channel)) {
        struct slice data = buffer_slice(&channel->input[DATA]);
        length += data.length;
        if (length > PAYLOAD_LIMIT)
            return true;
        crypto_hash_sha512_update(&hash, (const uint8_t *)data.data, data.length);
        buffer_append(&start, slice_take(data, START_LIMIT - buffer_length(&start)));
        buffer_clear(&channel->input[DATA]);
    }
    return channel->has_eof;
}

/* A commit's first line names its tree, and a tag's names its object. */
static void ask_for_signer(struct connection *connection)
{
    struct exchange *exchange = &connection->session->exchange;
    struct slice line = slice_before(buffer_slice(&start), '\n');
    bool is_commit = slice_starts_with(line, SLICE("tree "));
    if (length > PAYLOAD_LIMIT || !slice_is_alphanumeric(line, " ") ||
        !(is_commit || slice_starts_with(line, SLICE("object ")))) {
        exchange_refuse(exchange, REFUSAL_DENIED,
                        "only a commit or a tag of up to 16 MiB is signed");
        return;
    }
    crypto_hash_sha512_final(&hash, digest);
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s ", is_commit ? "commit" : "tag");
    encode_hex(&text, slice_bytes(digest, LOGGED_BYTES));
    buffer_printf(&text, " %.*s", SLICE_PRINT(line));
    operation_note(exchange, (struct operation){OPERATION_SIGN, .name = buffer_slice(&text)});
    connection->target = session_next_target(connection->session, NULL);
    session_choose(connection->session, connection->target);
}

void signing_advance(struct command *command)
{
    struct connection *connection = command->connection;
    struct exchange *exchange = &connection->session->exchange;
    if (command->kind != COMMAND_OTHER || !slice_is(command->text, "sign")) {
        exchange_refuse(exchange, REFUSAL_DENIED, "this key only signs commits and tags");
    } else if (!connection->target && read_payload(&command->near)) {
        ask_for_signer(connection);
    } else if (signer >= 0) {
        exchange->report.sent = true;
        bool is_signed = signer_sign_for_git(signer, digest, &command->near.output[DATA]);
        descriptor_close(&signer);
        command->has_ended = is_signed;
        command->exit_status = 0;
        exchange_end(exchange,
                     is_signed ? (struct failure){0}
                               : failure_of(REFUSAL_SECRET_UNAVAILABLE, "the key did not sign"));
    }
}
