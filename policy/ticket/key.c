#include "policy/ticket/key.h"

#include "lib/base/encoding.h"

#define PUBLIC_LABEL SLICE("keyhole-ticket-key 1 ")
#define SECRET_LABEL SLICE("keyhole-ticket-signing-key 1 ")

enum {
    KEY_SIZE = 32, /* of a public key, and of the seed from which both keys come */
};

bool ticket_next_line(struct slice *rest, struct slice *line, size_t *number)
{
    while (slice_next(rest, '\n', line)) {
        ++*number;
        if (slice_ends_with(*line, SLICE("\r")))
            line->length--;
        *line = slice_trim(*line);
        if (line->length && line->data[0] != '#')
            return true;
    }
    return false;
}

static void write_line(struct slice label, const uint8_t key[KEY_SIZE], struct buffer *text)
{
    buffer_append(text, label);
    encode_base64(text, slice_bytes(key, KEY_SIZE));
    buffer_put_u8(text, '\n');
}

static bool read_line(struct slice label, struct slice line, uint8_t key[KEY_SIZE])
{
    struct buffer bytes = {0};
    bool ok = slice_starts_with(line, label) &&
              decode_base64(&bytes, slice_drop(line, label.length)) &&
              buffer_length(&bytes) == KEY_SIZE;
    if (ok)
        memcpy(key, buffer_slice(&bytes).data, KEY_SIZE);
    buffer_free(&bytes);
    return ok;
}

void ticket_key_write(const struct ticket_key *key, struct buffer *text)
{
    write_line(PUBLIC_LABEL, key->bytes, text);
}

bool ticket_keys_have(const struct ticket_keys *keys, const struct ticket_key *key)
{
    for (size_t i = 0; i < keys->count; i++) {
        if (memcmp(keys->each[i].bytes, key->bytes, sizeof key->bytes) == 0)
            return true;
    }
    return false;
}

static bool add_key(struct slice line, struct ticket_keys *keys, struct error *error)
{
    struct ticket_key key;
    if (slice_starts_with(line, SECRET_LABEL))
        return error_set(error, "this is the signing key, which no proxy should have; give it "
                                "what `keyhole ticket key` prints");
    if (!read_line(PUBLIC_LABEL, line, key.bytes))
        return error_set(error, "this is not a key as `keyhole ticket key` prints it");
    if (ticket_keys_have(keys, &key))
        return true;
    if (keys->count == TICKET_KEY_LIMIT)
        return error_set(error, "there are more than %d keys; drop an old one", TICKET_KEY_LIMIT);
    keys->each[keys->count++] = key;
    return true;
}

bool ticket_keys_parse(struct slice text, struct ticket_keys *keys, struct error *error)
{
    bool has_any = false;
    size_t number = 0;
    for (struct slice line; ticket_next_line(&text, &line, &number); has_any = true) {
        if (!add_key(line, keys, error))
            return error_wrap(error, "line %zu", number);
    }
    return has_any || error_set(error, "it has no key; `keyhole ticket key` prints one");
}

void ticket_secret_key_write_new(struct buffer *text)
{
    uint8_t seed[KEY_SIZE];
    randombytes_buf(seed, sizeof seed);
    write_line(SECRET_LABEL, seed, text);
    sodium_memzero(seed, sizeof seed);
}

bool ticket_secret_key_parse(struct slice text, struct ticket_secret_key *secret,
                             struct ticket_key *key)
{
    uint8_t seed[KEY_SIZE];
    struct slice line;
    size_t number = 0;
    bool ok = ticket_next_line(&text, &line, &number) && read_line(SECRET_LABEL, line, seed) &&
              !ticket_next_line(&text, &line, &number) &&
              crypto_sign_seed_keypair(key->bytes, secret->bytes, seed) == 0;
    sodium_memzero(seed, sizeof seed);
    return ok;
}
