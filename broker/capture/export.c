#include "broker/capture/export.h"

#include "broker/exchange.h"
#include "credentials/login/exchange.h"
#include "filter/hold.h"
#include "lib/base/packet.h"

#define REQUEST_LIMIT ((size_t)64 * 1024)

static int output = -1;

void export_attach(int socket)
{
    output = socket;
}

bool export_read_request(struct exchange *exchange, struct http_head *head)
{
    if (output < 0 || !head->has_body)
        return true;
    if (!hold_whole_body(exchange, head, REQUEST_LIMIT))
        return false;
    enum login_step step = login_step_of(hold_body(exchange));
    if (step == LOGIN_REFRESH)
        return exchange_refuse(exchange, REFUSAL_DENIED,
                               "a refresh here would spend the token that keyhole has stored");
    if (step != LOGIN_GRANT)
        return true;

    struct arena *arena = &exchange->arena;
    SCOPED(buffer_free) struct buffer url = {0};
    buffer_append(&url, SLICE("https://"));
    destination_write_authority(&exchange->destination, &url);
    buffer_append(&url, head->target);
    const struct http_field *field = http_fields_find(&head->fields, FIELD_AUTHORIZATION);
    struct login_exchange *login = arena_array(arena, 1, sizeof *login);
    login->url = arena_copy(arena, buffer_slice(&url));
    login->authorization = arena_copy(arena, field ? field->value : SLICE(""));
    login->request = arena_copy(arena, hold_body(exchange));
    broker_exchange_of(exchange)->capturing.login = login;
    return true;
}

bool export_login(struct exchange *exchange, unsigned status, struct slice reply)
{
    struct login_exchange *parts = broker_exchange_of(exchange)->capturing.login;
    if (!parts || status >= 300)
        return true;
    parts->reply = reply;
    SCOPED(buffer_free) struct buffer login = {0};
    SCOPED(buffer_free) struct buffer profile = {0};
    SCOPED(buffer_free) struct buffer packet = {0};
    bool ok = login_from_exchange(parts, time(NULL), &login, &profile);
    buffer_put_string(&packet, buffer_slice(&login));
    buffer_put_string(&packet, buffer_slice(&profile));
    return (ok && (!buffer_length(&login) || packet_send(output, buffer_slice(&packet), -1))) ||
           exchange_refuse(exchange, REFUSAL_CAPTURE_FAILED,
                           "the login is malformed, is over 16 KiB, or cannot be stored");
}
