#include "policy/ticket/ticket.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/reader.h"

/* So that nothing else that the key may one day sign can pass for a ticket. */
#define DOMAIN SLICE("keyhole ticket 1\0")
#define VARIANT sodium_base64_VARIANT_URLSAFE_NO_PADDING

enum {
    TIME_SIZE = 6,
    BINARY_LIMIT = 8 + 2 * TIME_SIZE + 2 + TICKET_NAMES_LIMIT + crypto_sign_BYTES,
};

_Static_assert(sizeof TICKET_PREFIX - 1 + (4 * BINARY_LIMIT + 2) / 3 <= TICKET_TEXT_LIMIT,
               "the longest ticket is a SOCKS5 password");

bool ticket_name_is_valid(struct slice name)
{
    return name.length && name.length <= TICKET_NAME_LIMIT && ascii_is_alphanumeric(name.data[0]) &&
           slice_is_alphanumeric(name, "-_.@+/");
}

bool ticket_id_is_valid(struct slice id)
{
    for (size_t i = 0; i < id.length; i++) {
        if (!slice_has(SLICE("0123456789abcdef"), id.data[i]))
            return false;
    }
    return id.length == TICKET_ID_LENGTH;
}

static void set_id(struct ticket *ticket, uint64_t number)
{
    (void)snprintf(ticket->id, sizeof ticket->id, "%016" PRIx64, number);
}

void ticket_choose_id(struct ticket *ticket)
{
    uint64_t number = 0;
    randombytes_buf(&number, sizeof number);
    set_id(ticket, number);
}

size_t ticket_search(struct slice text)
{
    for (size_t at = 0;; at++) {
        at += slice_search(slice_drop(text, at), SLICE("kht"));
        struct slice rest = slice_drop(text, at);
        if (rest.length < SLICE(TICKET_PREFIX).length)
            return text.length;
        if (ascii_is_digit(rest.data[3]) && rest.data[4] == '_')
            return at;
    }
}

struct slice ticket_cut_off(struct slice text)
{
    size_t at = ticket_search(text);
    return text.length - at > TICKET_NAME_LIMIT ? slice_take(text, at) : text;
}

static bool is_valid(const struct ticket *ticket)
{
    struct slice policy = slice_of(ticket->policy);
    struct slice holder = slice_of(ticket->holder);
    return ticket_id_is_valid(slice_of(ticket->id)) && ticket->issued < ticket->expires &&
           ticket->expires <= TICKET_LAST_TIME && ticket_name_is_valid(policy) &&
           ticket_name_is_valid(holder) && policy.length + holder.length <= TICKET_NAMES_LIMIT;
}

static void put_name(const char *name, struct buffer *output)
{
    buffer_put_u8(output, (uint8_t)strlen(name));
    buffer_append(output, slice_of(name));
}

void ticket_sign(const struct ticket *ticket, const struct ticket_secret_key *key,
                 struct buffer *text)
{
    REQUIRE(is_valid(ticket));
    struct buffer message = {0};
    buffer_append(&message, DOMAIN);
    buffer_put_u64(&message, strtoull(ticket->id, NULL, 16));
    buffer_put_number(&message, ticket->issued, TIME_SIZE);
    buffer_put_number(&message, ticket->expires, TIME_SIZE);
    put_name(ticket->policy, &message);
    put_name(ticket->holder, &message);

    uint8_t signature[crypto_sign_BYTES];
    struct slice bytes = buffer_slice(&message);
    crypto_sign_detached(signature, NULL, (const uint8_t *)bytes.data, bytes.length, key->bytes);
    buffer_append(&message, slice_bytes(signature, sizeof signature));

    char encoded[TICKET_TEXT_LIMIT + 1];
    bytes = slice_drop(buffer_slice(&message), DOMAIN.length);
    sodium_bin2base64(encoded, sizeof encoded, (const uint8_t *)bytes.data, bytes.length, VARIANT);
    buffer_printf(text, TICKET_PREFIX "%s", encoded);
    sodium_memzero(encoded, sizeof encoded);
    buffer_free(&message);
}

/* libsodium refuses stray bits at the end, but some versions read bytes over 127 as digits. */
static bool decode(struct slice text, struct buffer *output)
{
    struct slice digits = slice_drop(text, SLICE(TICKET_PREFIX).length);
    if (text.length > TICKET_TEXT_LIMIT || !slice_starts_with(text, SLICE(TICKET_PREFIX)) ||
        !slice_is_alphanumeric(digits, "-_"))
        return false;
    uint8_t bytes[BINARY_LIMIT];
    size_t length = 0;
    bool ok = sodium_base642bin(bytes, sizeof bytes, digits.data, digits.length, NULL, &length,
                                NULL, VARIANT) == 0 &&
              length > crypto_sign_BYTES;
    if (ok)
        buffer_append(output, slice_bytes(bytes, length));
    sodium_memzero(bytes, sizeof bytes);
    return ok;
}

static void read_name(struct reader *reader, char name[TICKET_NAME_LIMIT + 1])
{
    struct slice text = reader_bytes(reader, reader_u8(reader));
    reader->failed |= !ticket_name_is_valid(text);
    slice_to_string(text, name, TICKET_NAME_LIMIT + 1);
}

bool ticket_parse(struct slice text, struct ticket *ticket)
{
    struct buffer bytes = {0};
    if (!decode(text, &bytes))
        return false;
    struct reader reader = reader_of(buffer_slice(&bytes));
    set_id(ticket, reader_u64(&reader));
    ticket->issued = reader_number(&reader, TIME_SIZE);
    ticket->expires = reader_number(&reader, TIME_SIZE);
    read_name(&reader, ticket->policy);
    read_name(&reader, ticket->holder);
    reader_bytes(&reader, crypto_sign_BYTES);
    bool ok = reader_done(&reader) && is_valid(ticket);
    buffer_free(&bytes);
    return ok;
}

bool ticket_is_signed_by(struct slice text, const struct ticket_key *key)
{
    struct buffer message = {0};
    buffer_append(&message, DOMAIN);
    bool ok = decode(text, &message);
    if (ok) {
        const uint8_t *bytes = (const uint8_t *)buffer_slice(&message).data;
        size_t length = buffer_length(&message) - crypto_sign_BYTES;
        ok = crypto_sign_verify_detached(bytes + length, bytes, length, key->bytes) == 0;
    }
    buffer_free(&message);
    return ok;
}
