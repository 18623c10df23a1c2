#include "postgres/login.h"

#include <openssl/evp.h>

#include "lib/base/encoding.h"
#include "lib/base/reader.h"
#include "policy/postgres_message.h"

static bool offers(struct slice list, const char *mechanism)
{
    for (struct slice each; slice_next(&list, '\0', &each);) {
        if (slice_is(each, mechanism))
            return true;
    }
    return false;
}

/* RFC 5802 section 6: "y" lets the server see that an offer of binding was removed on the way. */
static bool begin_scram(struct login *login, struct slice offered, struct buffer *answer)
{
    bool binds = login->binding.length && offers(offered, SCRAM_MECHANISM "-PLUS");
    const char *header = login->binding.length ? "y,," : "n,,";
    buffer_append(answer, binds ? SLICE(SCRAM_MECHANISM "-PLUS\0") : SLICE(SCRAM_MECHANISM "\0"));
    size_t begun = buffer_begin_string(answer);
    scram_write_first(&login->scram, slice_of(binds ? SCRAM_BOUND_HEADER : header),
                      binds ? login->binding : SLICE(""), SLICE(""), login->nonce, answer);
    buffer_end_string(answer, begun);
    return binds || offers(offered, SCRAM_MECHANISM);
}

static bool write_md5(struct slice first, struct slice second, struct buffer *output)
{
    SCOPED(buffer_free) struct buffer both = {0};
    buffer_append(&both, first);
    buffer_append(&both, second);
    uint8_t digest[16] = {0};
    bool ok = EVP_Digest(both.data, buffer_length(&both), digest, NULL, EVP_md5(), NULL);
    encode_hex(output, slice_bytes(digest, sizeof digest));
    explicit_bzero(digest, sizeof digest);
    return ok;
}

static bool write_password(const struct login *login, uint32_t code, struct slice salt,
                           struct buffer *answer)
{
    SCOPED(buffer_free) struct buffer stored = {0};
    bool is_md5 = code == POSTGRES_AUTH_MD5;
    buffer_append(answer, is_md5 ? SLICE("md5") : login->password);
    bool ok = !is_md5 || (write_md5(login->password, login->user, &stored) &&
                          write_md5(buffer_slice(&stored), salt, answer));
    buffer_put_u8(answer, 0);
    return ok;
}

struct failure login_take(struct login *login, struct slice body, struct buffer *output)
{
    struct reader reader = reader_of(body);
    uint32_t code = reader_u32(&reader);
    SCOPED(buffer_free) struct buffer answer = {0};
    bool is_first = login->state == LOGIN_BEGUN;
    bool ok = !reader.failed;
    if (code == POSTGRES_AUTH_OK && (is_first || login->state == LOGIN_AWAITS_VERDICT)) {
        login->state = LOGIN_DONE;
    } else if (code == POSTGRES_AUTH_SASL && is_first) {
        ok = begin_scram(login, reader.rest, &answer);
        login->state = LOGIN_AWAITS_SALT;
    } else if (code == POSTGRES_AUTH_SASL_CONTINUE && login->state == LOGIN_AWAITS_SALT) {
        ok = scram_write_final(&login->scram, reader.rest, login->password, &answer);
        login->state = LOGIN_AWAITS_PROOF;
    } else if (code == POSTGRES_AUTH_SASL_FINAL && login->state == LOGIN_AWAITS_PROOF &&
               scram_check(&login->scram, reader.rest)) {
        login->state = LOGIN_AWAITS_VERDICT;
    } else if (!is_first) {
        return failure_of(REFUSAL_ORIGIN_UNTRUSTED,
                          "the server did not prove that it knows the password");
    } else if ((code == POSTGRES_AUTH_PASSWORD || code == POSTGRES_AUTH_MD5) &&
               login->is_host_port) {
        ok = write_password(login, code, reader.rest, &answer);
        login->state = LOGIN_AWAITS_VERDICT;
    } else {
        return failure_of(REFUSAL_ORIGIN_UNTRUSTED,
                          "the server does not ask for SCRAM; use scram-sha-256 in its "
                          "pg_hba.conf, and set the role's password again");
    }
    if (!ok)
        return failure_of(REFUSAL_ORIGIN_MALFORMED,
                          "keyhole cannot use the server's way to log in");
    if (buffer_length(&answer))
        postgres_write(output, 'p', buffer_slice(&answer));
    return (struct failure){0};
}
