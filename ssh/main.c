/* keyhole-ssh: serves one SSH connection, and logs in to the real server by way of a signer. */
#include "lib/base/file.h"
#include "ssh/origin.h"
#include "ssh/signing.h"

static struct connection connection;
static ssh_key host_key;

static void take_host_key(struct session *session, struct control_message *message)
{
    (void)session;
    struct error error;
    SCOPED(buffer_free) struct buffer text = {0};
    REQUIRE(descriptor_read_all(message->descriptor, SECRET_LIMIT, &text, &error) &&
            !ssh_pki_import_privkey_base64(buffer_string(&text), NULL, NULL, NULL, &host_key));
}

static void begin(struct session *session)
{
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
        .take = take_host_key,
        .end = end,
    };
    return session_main(&type);
}
