#include "credentials/token/grant.h"

#include <openssl/pem.h>
#include <sodium.h>

#include "credentials/token/json.h"
#include "lib/base/encoding.h"
#include "lib/base/memory.h"

enum {
    /* In seconds. GitHub refuses an assertion that is from the future or lasts over 10 minutes. */
    ASSERTION_BACKDATING = 60,
    ASSERTION_LIFETIME = 5 * 60,

    KEY_BITS_MINIMUM = 2048, /* RFC 7518 section 3.3 */
    SIGNATURE_LIMIT = 2048,
};

/* RFC 6749 section 3.2: a parameter without a value is as good as none. */
static void add_parameter(struct buffer *form, const char *name, struct slice value)
{
    if (value.length == 0)
        return;
    buffer_printf(form, "%s%s=", buffer_length(form) ? "&" : "", name);
    encode_percent(form, value);
}

/* RFC 6749 section 2.3.1: both halves are form-encoded first. */
static void add_basic(struct buffer *authorization, struct slice client, struct slice secret)
{
    SCOPED(buffer_free) struct buffer pair = {0};
    encode_percent(&pair, client);
    buffer_put_u8(&pair, ':');
    encode_percent(&pair, secret);
    buffer_append(authorization, SLICE("Basic "));
    encode_base64(authorization, buffer_slice(&pair));
}

/* RFC 6749 sections 4.4.2 and 6. */
static void make_oauth(const struct token_recipe *recipe, struct slice refresh_token,
                       struct slice client_secret, struct grant_request *request)
{
    struct buffer *form = &request->body;
    bool refreshes = recipe->grant != GRANT_CLIENT_CREDENTIALS;
    add_parameter(form, "grant_type", slice_of(refreshes ? "refresh_token" : "client_credentials"));
    add_parameter(form, "refresh_token", refresh_token);
    add_parameter(form, "scope", recipe->scopes);
    add_parameter(form, "audience", recipe->audience);
    for (size_t i = 0; i < recipe->resource_count; i++)
        add_parameter(form, "resource", recipe->resources[i]);
    if (client_secret.length && !recipe->secret_in_body) {
        add_basic(&request->authorization, recipe->client, client_secret);
        return;
    }
    add_parameter(form, "client_id", recipe->client);
    add_parameter(form, "client_secret", client_secret);
}

/* RFC 7515 section 2. */
static void encode_base64url(struct buffer *output, struct slice bytes)
{
    const int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    size_t size = sodium_base64_encoded_len(bytes.length, variant);
    sodium_bin2base64(buffer_reserve(output, size), size, (const uint8_t *)bytes.data, bytes.length,
                      variant);
    buffer_commit(output, size - 1);
}

static EVP_PKEY *read_key(struct slice pem)
{
    static char no_passphrase[] = ""; /* or OpenSSL would ask for one */
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.length);
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase) : NULL;
    BIO_free(input);
    if (key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= KEY_BITS_MINIMUM)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

static void write_jwt_header(struct buffer *output, struct slice key_id)
{
    SCOPED(buffer_free) struct buffer header = {0};
    buffer_append(&header, SLICE("{\"alg\":\"RS256\",\"typ\":\"JWT\""));
    if (key_id.length) {
        buffer_append(&header, SLICE(",\"kid\":"));
        encode_json_string(&header, key_id);
    }
    buffer_put_u8(&header, '}');
    encode_base64url(output, buffer_slice(&header));
}

/* Adds an RS256 JSON Web Token (RFC 7519). `claims` is a JSON object; `key_id` may be empty. */
static bool jwt_sign(struct slice key_pem, struct slice key_id, struct slice claims,
                     struct buffer *token, struct error *error)
{
    EVP_PKEY *key = read_key(key_pem);
    if (!key)
        return error_set(error, "the key is not an unencrypted RSA key in PEM of %d bits or more",
                         KEY_BITS_MINIMUM);
    size_t start = buffer_length(token);
    write_jwt_header(token, key_id);
    buffer_put_u8(token, '.');
    encode_base64url(token, claims);

    struct slice input = slice_drop(buffer_slice(token), start);
    uint8_t signature[SIGNATURE_LIMIT];
    size_t length = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &length, (const uint8_t *)input.data, input.length) == 1;
    if (ok) {
        buffer_put_u8(token, '.');
        encode_base64url(token, slice_bytes(signature, length));
    }
    sodium_memzero(signature, sizeof signature);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return ok || error_set(error, "cannot sign with the key");
}

static void begin_claims(struct buffer *claims, time_t now)
{
    buffer_printf(claims, "{\"iat\":%jd,\"exp\":%jd", (intmax_t)now - ASSERTION_BACKDATING,
                  (intmax_t)now + ASSERTION_LIFETIME);
}

static void add_claim(struct buffer *claims, const char *name, struct slice value)
{
    if (value.length == 0)
        return;
    buffer_printf(claims, ",\"%s\":", name);
    encode_json_string(claims, value);
}

static void write_narrowing(const struct token_recipe *recipe, struct buffer *body)
{
    buffer_append(body, SLICE("{\"repositories\":["));
    for (size_t i = 0; i < recipe->repository_count; i++) {
        buffer_append(body, slice_of(i ? "," : ""));
        encode_json_string(body, recipe->repositories[i]);
    }
    buffer_append(body, SLICE("],\"permissions\":{"));
    for (size_t i = 0; i < recipe->permission_count; i++) {
        buffer_append(body, slice_of(i ? "," : ""));
        encode_json_string(body, recipe->permissions[i].name);
        buffer_put_u8(body, ':');
        encode_json_string(body, recipe->permissions[i].level);
    }
    buffer_append(body, SLICE("}}"));
}

static bool make_github(const struct token_recipe *recipe, struct slice key, time_t now,
                        struct grant_request *request, struct error *error)
{
    SCOPED(buffer_free) struct buffer claims = {0};
    begin_claims(&claims, now);
    add_claim(&claims, "iss", recipe->client);
    buffer_put_u8(&claims, '}');
    write_narrowing(recipe, &request->body);
    buffer_append(&request->authorization, SLICE("Bearer "));
    return jwt_sign(key, SLICE(""), buffer_slice(&claims), &request->authorization, error);
}

/* RFC 7523 sections 2.1 and 3. */
static bool make_google(const struct token_recipe *recipe, struct slice key_file, time_t now,
                        struct grant_request *request, struct error *error)
{
    json_auto_t *account = parse_wiped_json(key_file);
    struct slice email = member_text(account, "client_email");
    struct slice endpoint = member_text(account, "token_uri");
    struct url url;
    if (!slice_is(member_text(account, "type"), "service_account") || email.length == 0)
        return error_set(error, "the key is not a service account's JSON key file");
    if (!token_url_parse(endpoint, &url))
        return error_set(error, "the key file's token_uri is not an https URL");

    SCOPED(buffer_free) struct buffer claims = {0};
    SCOPED(buffer_free) struct buffer assertion = {0};
    begin_claims(&claims, now);
    add_claim(&claims, "iss", email);
    add_claim(&claims, "aud", endpoint);
    add_claim(&claims, "scope", recipe->scopes);
    add_claim(&claims, "sub", recipe->subject);
    buffer_put_u8(&claims, '}');
    bool ok = jwt_sign(member_text(account, "private_key"), member_text(account, "private_key_id"),
                       buffer_slice(&claims), &assertion, error);
    buffer_append(&request->url, endpoint);
    add_parameter(&request->body, "grant_type",
                  SLICE("urn:ietf:params:oauth:grant-type:jwt-bearer"));
    add_parameter(&request->body, "assertion", buffer_slice(&assertion));
    return ok;
}

bool grant_request_make(const struct token_recipe *recipe, struct slice credential,
                        struct slice client_secret, time_t now, struct grant_request *request,
                        struct error *error)
{
    buffer_append(&request->url, recipe->url);
    switch (recipe->grant) {
    case GRANT_CLIENT_CREDENTIALS:
        make_oauth(recipe, SLICE(""), credential, request);
        return true;
    case GRANT_REFRESH_TOKEN:
    case GRANT_LOGIN:
        make_oauth(recipe, credential, client_secret, request);
        return true;
    case GRANT_GITHUB_APP:
        return make_github(recipe, credential, now, request, error);
    case GRANT_GOOGLE:
        break;
    }
    return make_google(recipe, credential, now, request, error);
}

void grant_request_free(struct grant_request *request)
{
    buffer_free(&request->url);
    buffer_free(&request->authorization);
    buffer_free(&request->body);
}
