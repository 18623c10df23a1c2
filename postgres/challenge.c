#include "postgres/challenge.h"

#include "lib/base/encoding.h"
#include "lib/base/reader.h"
#include "policy/postgres_message.h"
#include "postgres/scram.h"

struct client_first {
    struct slice header;
    bool binds;
    struct slice user;
    struct slice nonce;
};

/* RFC 5802 section 7, with no authorization identity and no extension. */
static bool read_first(struct slice text, struct client_first *first)
{
    static const char *const unbound[] = {"n,,", "y,,", NULL};
    first->header = slice_take(text, slice_find(text, ',') + 2);
    first->binds = slice_is(first->header, SCRAM_BOUND_HEADER);
    slice_cut(slice_drop(text, first->header.length), ',', &first->user, &first->nonce);
    bool ok = (first->binds || slice_is_among(first->header, unbound)) &&
              slice_starts_with(first->user, SLICE("n=")) &&
              slice_starts_with(first->nonce, SLICE("r=")) && !slice_has(first->nonce, ',') &&
              !slice_has(text, '\0');
    first->user = slice_drop(first->user, 2);
    first->nonce = slice_drop(first->nonce, 2);
    return ok;
}

bool challenge_begin(struct challenge *challenge, struct slice body, struct buffer *output)
{
    struct slice mechanism;
    struct client_first first;
    slice_cut(body, '\0', &mechanism, &body);
    struct reader reader = reader_of(body);
    struct slice text = reader_string(&reader);
    if (!reader_done(&reader) || !read_first(text, &first) ||
        !slice_is(mechanism, first.binds ? SCRAM_MECHANISM "-PLUS" : SCRAM_MECHANISM))
        return false;
    buffer_append(&challenge->client_first, text);
    buffer_printf(&challenge->server_first, "r=%.*s%.*s,s=%.*s,i=%u", SLICE_PRINT(first.nonce),
                  SLICE_PRINT(challenge->nonce), SLICE_PRINT(challenge->nonce),
                  challenge->iterations);
    postgres_write_code(output, 'R', POSTGRES_AUTH_SASL_CONTINUE,
                        buffer_slice(&challenge->server_first));
    return true;
}

bool challenge_finish(const struct challenge *challenge, struct slice body, struct slice password,
                      struct buffer *output)
{
    struct client_first first;
    REQUIRE(read_first(buffer_slice(&challenge->client_first), &first));
    SCOPED(scram_free) struct scram scram = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    scram_write_first(&scram, first.header, first.binds ? challenge->binding : SLICE(""),
                      first.user, first.nonce, &text);
    buffer_clear(&text);
    if (!scram_write_final(&scram, buffer_slice(&challenge->server_first), password, &text) ||
        !slice_equal(buffer_slice(&text), body))
        return false;
    buffer_clear(&text);
    buffer_append(&text, SLICE("v="));
    encode_base64(&text, slice_bytes(scram.server_signature, SCRAM_KEY_SIZE));
    postgres_write_code(output, 'R', POSTGRES_AUTH_SASL_FINAL, buffer_slice(&text));
    return true;
}

void challenge_free(struct challenge *challenge)
{
    buffer_free(&challenge->client_first);
    buffer_free(&challenge->server_first);
}
