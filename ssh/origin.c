#include "ssh/origin.h"

#include <libssh/server.h>

#include "policy/ssh_rules.h"
#include "ssh/known_hosts.h"

bool origin_is_ready(struct connection *connection)
{
    if (connection->origin_state == ORIGIN_UNUSED) {
        connection->origin_state = ORIGIN_DIALLING;
        session_dial(connection->session);
    }
    return connection->origin_state == ORIGIN_READY;
}

/* A server has keys of several types, and shows the first that we ask for. */
static void list_algorithms(const struct connection *connection, struct buffer *list)
{
    static const struct {
        const char *type;
        const char *algorithms;
    } keys[] = {
        {"ssh-ed25519", "ssh-ed25519"},
        {"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"},
        {"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"},
        {"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"},
        {"ssh-rsa", "rsa-sha2-512,rsa-sha2-256"},
    };
    struct slice known_hosts = connection->worker->policy_context->policy->known_hosts;
    for (int wants_known = 1; wants_known >= 0; wants_known--) {
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            bool is_known =
                known_hosts_check(known_hosts, &connection->target->destination,
                                  slice_of(keys[i].type), SLICE("")) != HOST_KEY_UNKNOWN;
            if (is_known == wants_known)
                buffer_printf(list, "%s%s", buffer_length(list) ? "," : "", keys[i].algorithms);
        }
    }
}

/* A server may open no channel of its own. */
static int refuse_request(ssh_session session, ssh_message message, void *context)
{
    (void)session, (void)message, (void)context;
    return 1;
}

void origin_take_socket(struct connection *connection, int server)
{
    SCOPED(buffer_free) struct buffer algorithms = {0};
    list_algorithms(connection, &algorithms);
    peer_open(&connection->origin, connection->worker->loop, server, &connection->wake);
    ssh_session session = connection->origin.session;
    /* libssh wants a name and a folder, and uses neither. */
    REQUIRE(!ssh_options_set(session, SSH_OPTIONS_FD, &server) &&
            !ssh_options_set(session, SSH_OPTIONS_HOST, "origin") &&
            !ssh_options_set(session, SSH_OPTIONS_SSH_DIR, "/nonexistent") &&
            !ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &(bool){false}) &&
            !ssh_options_set(session, SSH_OPTIONS_USER, connection->target->user.data) &&
            !ssh_options_set(session, SSH_OPTIONS_COMPRESSION, "none") &&
            !ssh_options_set(session, SSH_OPTIONS_HOSTKEYS, buffer_string(&algorithms)));
    ssh_set_message_callback(session, refuse_request, NULL);
    connection->origin_state = ORIGIN_GREETING;
    timer_set(&connection->deadline, connection->session->exchange.policy->timeouts.connect);
    wake_up(&connection->wake);
}

static bool refuse_host_key(struct connection *connection, enum host_key_status status, ssh_key key)
{
    static const char *const verdicts[] = {
        [HOST_KEY_UNKNOWN] =
            "is in neither known_hosts nor the policy. If it is the right one, connect once with "
            "ssh outside the sandbox, or list it under ssh as host_keys, and run: keyhole reload",
        [HOST_KEY_CHANGED] =
            "is not the one in known_hosts or the policy, so this may be another server. If its "
            "owner has changed the key, replace it there, outside the sandbox, and run: keyhole "
            "reload",
        [HOST_KEY_REVOKED] = "is marked @revoked in known_hosts. Its owner has to replace it",
    };
    unsigned char *hash = NULL;
    size_t length = 0;
    REQUIRE(!ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &length));
    SCOPED_STRING fingerprint = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, length);
    ssh_clean_pubkey_hash(&hash);
    SCOPED(buffer_free) struct buffer host = {0};
    ssh_host_write(&connection->target->destination, &host);
    return exchange_refuse(&connection->session->exchange, REFUSAL_ORIGIN_UNTRUSTED,
                           "the host key of %s (%s) %s", buffer_string(&host),
                           fingerprint ? fingerprint : "", verdicts[status]);
}

bool origin_check_host_key(struct connection *connection, const struct policy *policy)
{
    ssh_key key = NULL;
    SCOPED_STRING text = NULL;
    REQUIRE(!ssh_get_server_publickey(connection->origin.session, &key) &&
            !ssh_pki_export_pubkey_base64(key, &text));
    enum host_key_status status =
        known_hosts_check(policy->known_hosts, &connection->target->destination,
                          slice_of(ssh_key_type_to_char(ssh_key_type(key))), slice_of(text));
    bool is_known = status == HOST_KEY_KNOWN || refuse_host_key(connection, status, key);
    ssh_key_free(key);
    return is_known;
}

static void fail(struct connection *connection)
{
    exchange_refuse(&connection->session->exchange, REFUSAL_CONNECT_FAILED, "%s",
                    ssh_get_error(connection->origin.session));
}

static void greet(struct connection *connection)
{
    int result = ssh_connect(connection->origin.session);
    if (result == SSH_ERROR)
        fail(connection);
    if (result != SSH_OK ||
        !origin_check_host_key(connection, connection->worker->policy_context->policy))
        return;
    peer_establish(&connection->origin);
    connection->origin_state = ORIGIN_AWAITING_SIGNER;
    session_choose(connection->session, connection->target);
}

void origin_take_signer(struct connection *connection, int signer)
{
    REQUIRE(connection->origin_state == ORIGIN_AWAITING_SIGNER &&
            ssh_set_agent_socket(connection->origin.session, signer) == SSH_OK);
    connection->origin_state = ORIGIN_LOGGING_IN;
    connection->session->exchange.report.sent = true;
    wake_up(&connection->wake);
}

static void log_in(struct connection *connection)
{
    struct exchange *exchange = &connection->session->exchange;
    int result = ssh_userauth_agent(connection->origin.session, NULL);
    if (result == SSH_AUTH_SUCCESS) {
        connection->origin_state = ORIGIN_READY;
        timer_cancel(&connection->deadline);
    } else if (result != SSH_AUTH_AGAIN) {
        exchange_refuse(exchange, REFUSAL_CONNECT_FAILED,
                        "%s could not log in with the key %s; check that the server lists it",
                        connection->target->text.data,
                        exchange->policy->secrets[connection->target->secret].name.data);
    }
}

void origin_advance(struct connection *connection)
{
    struct peer *origin = &connection->origin;
    if (connection->session && connection->origin_state == ORIGIN_GREETING)
        greet(connection);
    peer_poll(origin);
    if (connection->session && connection->origin_state == ORIGIN_LOGGING_IN)
        log_in(connection);
    bool is_lost = origin->session && peer_is_lost(origin);
    if (is_lost && connection->session && connection->origin_state != ORIGIN_READY)
        fail(connection);
    if (is_lost || !connection->session)
        peer_close(origin);
}
