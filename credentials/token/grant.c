#include "credentials/token/grant.h"

#include "credentials/token/json.h"
#include "credentials/token/jwt.h"
#include "lib/base/encoding.h"

enum {
    /* In seconds. GitHub refuses an assertion that is from the future or lasts over 10 minutes. */
    ASSERTION_BACKDATING = 60,
    ASSERTION_LIFETIME = 5 * 60,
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
    struct buffer pair = {0};
    encode_percent(&pair, client);
    buffer_put_u8(&pair, ':');
    encode_percent(&pair, secret);
    buffer_append(authorization, SLICE("Basic "));
    encode_base64(authorization, buffer_slice(&pair));
    buffer_free(&pair);
}

/* RFC 6749 sections 4.4.2 and 6. */
static void make_oauth(const struct token_recipe *recipe, struct slice refresh_token,
                       struct slice client_secret, struct grant_request *request)
{
    struct buffer *form = &request->body;
    bool refreshes = recipe->grant == GRANT_REFRESH_TOKEN;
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
    struct buffer claims = {0};
    begin_claims(&claims, now);
    add_claim(&claims, "iss", recipe->client);
    buffer_put_u8(&claims, '}');
    write_narrowing(recipe, &request->body);
    buffer_append(&request->authorization, SLICE("Bearer "));
    bool ok = jwt_sign(key, SLICE(""), buffer_slice(&claims), &request->authorization, error);
    buffer_free(&claims);
    return ok;
}

/* RFC 7523 sections 2.1 and 3. */
static bool make_google(const struct token_recipe *recipe, const json_t *account, time_t now,
                        struct grant_request *request, struct error *error)
{
    struct slice email = member_text(account, "client_email");
    struct slice endpoint = member_text(account, "token_uri");
    struct url url;
    if (!slice_is(member_text(account, "type"), "service_account") || email.length == 0)
        return error_set(error, "the key is not a service account's JSON key file");
    if (!token_url_parse(endpoint, &url))
        return error_set(error, "the key file's token_uri is not an https URL");

    struct buffer claims = {0};
    struct buffer assertion = {0};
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
    buffer_free(&assertion);
    buffer_free(&claims);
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
        make_oauth(recipe, credential, client_secret, request);
        return true;
    case GRANT_GITHUB_APP:
        return make_github(recipe, credential, now, request, error);
    case GRANT_GOOGLE:
        break;
    }
    json_t *account = parse_wiped_json(credential);
    bool ok = make_google(recipe, account, now, request, error);
    json_decref(account);
    return ok;
}

void grant_request_free(struct grant_request *request)
{
    buffer_free(&request->url);
    buffer_free(&request->authorization);
    buffer_free(&request->body);
}
