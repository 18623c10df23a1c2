/* keyhole-ssh: serves one SSH connection, and logs in to the real server by way of a signer. */
#include "ssh/origin.h"
#include "ssh/signing.h"

static struct connection connection;

static void begin(struct session *session)
{
    ssh_key host_key = NULL;
    REQUIRE(!ssh_pki_import_privkey_base64(session->exchange.policy->ssh_host_key.data, NULL, NULL,
                                           NULL, &host_key));
    connection_begin(&connection, session, host_key);
}

static void on_signer(struct session *session, struct control_message *message)
{
    (void)session;
    if (signing_is_served(&connection))
        signing_take_signer(&connection, control_take_descriptor(message));
    else
        origin_take_signer(&connection, control_take_descriptor(message));
}

static void on_connected(struct session *session, int server)
{
    (void)session;
    origin_take_socket(&connection, server);
}

static void end(struct session *session, struct failure failure)
{
    (void)session;
    connection_end(&connection, failure);
}

int main(void)
{
    static const struct session_type type = {
        .kind = CHILD_SSH,
        .size = sizeof(struct session),
        .begin = begin,
        .on_secret = on_signer,
        .on_connected = on_connected,
        .end = end,
    };
    return session_main(&type);
}
