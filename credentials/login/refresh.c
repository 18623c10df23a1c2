#include "credentials/login/refresh.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "credentials/login/format.h"
#include "credentials/store/store.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "policy/login.h"

/* In seconds. */
enum {
    REREAD_INTERVAL = 5 * 60, /* so that a running instance follows a logout or a new login */
    STEP_TIMEOUT = 5 * 60,    /* for the lock, and then for the token endpoint */
};

struct stored {
    struct buffer text;
    struct login login;
};

bool login_detach(struct error *error)
{
    pid_t child = fork();
    if (child > 0) {
        int status = process_reap(child);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
    }
    if (child < 0 || setsid() < 0)
        return error_system(error, "cannot start a process");
    /* A service manager sends these to every process of a unit that it stops. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    alarm(STEP_TIMEOUT);
    return true;
}

static void stored_free(struct stored *stored)
{
    buffer_free(&stored->text);
}

static bool read_stored(const struct credential_source *source, struct stored *stored,
                        struct error *error)
{
    buffer_clear(&stored->text);
    return credential_source_read(source, &stored->text, error) &&
           login_decode(buffer_slice(&stored->text), &stored->login, error);
}

static bool is_rejected(const struct login *login, const char *rejected)
{
    return strcmp(token_fingerprint(login->access_token).text, rejected) == 0;
}

static bool is_due(const struct login *login, const char *rejected)
{
    return login->refresh_token.length &&
           (!login->access_token.length || (uint64_t)time(NULL) >= login->refresh_at ||
            is_rejected(login, rejected));
}

static bool ask(const struct login *login, struct token_fetcher *fetcher, struct tokens *tokens,
                struct error *error)
{
    struct token_recipe recipe = {
        GRANT_REFRESH_TOKEN, login->token_url,
        login->client_id,    .resources = &login->resource,
        .resource_count = 1, .secret_in_body = !slice_is(login->auth, "basic")};
    SCOPED(grant_request_free) struct grant_request request = {0};
    return grant_request_make(&recipe, login->refresh_token, login->client_secret, time(NULL),
                              &request, error) &&
           token_fetcher_send(fetcher, &request, tokens, error);
}

static bool save(const struct credential_source *source, struct slice old, struct login login,
                 struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    login_encode(&login, &text);
    /* Only the refresh token cannot be got again. */
    if (buffer_length(&text) > STORE_VALUE_LIMIT) {
        login.access_token = (struct slice){0};
        buffer_clear(&text);
        login_encode(&login, &text);
    }
    return credential_source_replace(source, old, buffer_slice(&text), error);
}

/* `stored` then has the news. It has no access token if they could not be saved. */
static bool refresh(const struct credential_source *source, struct stored *stored,
                    struct token_fetcher *fetcher, struct tokens *fresh, struct error *error)
{
    struct slice old = buffer_slice(&stored->text);
    struct login *login = &stored->login;
    if (!credential_source_rehearse(source, old, error))
        return false;
    alarm(STEP_TIMEOUT);
    bool ok = ask(login, fetcher, fresh, error);
    alarm(0);
    if (ok) {
        login->access_token = buffer_slice(&fresh->access);
        login_set_lifetime(login, time(NULL), fresh->lifetime);
    }
    if (buffer_length(&fresh->refresh))
        login->refresh_token = buffer_slice(&fresh->refresh);
    struct error unsaved;
    if ((ok || buffer_length(&fresh->refresh)) && !save(source, old, *login, &unsaved)) {
        login->access_token = (struct slice){0};
        return error_set(error, "the new tokens are lost: %s; use `keyhole login` again",
                         unsaved.message);
    }
    return ok || error_set(error, "%s; if the login has ended, use `keyhole login` again",
                           error->message);
}

bool login_obtain(const struct credential_source *source, const char *rejected,
                  struct token_fetcher *fetcher, struct tokens *tokens, struct error *error)
{
    SCOPED(stored_free) struct stored stored = {0};
    SCOPED(tokens_free) struct tokens fresh = {0};
    const struct login *login = &stored.login;
    bool ok = read_stored(source, &stored, error);
    if (ok && is_due(login, rejected)) {
        SCOPED_DESCRIPTOR lock = credential_source_lock(source, error);
        if (lock < 0 || !read_stored(source, &stored, error))
            return false;
        ok = !is_due(login, rejected) || refresh(source, &stored, fetcher, &fresh, error);
        tokens->retry_after = fresh.retry_after;
        /* A refresh is early, so the token that there is outlasts a short outage. */
        ok |= login->access_token.length && (uint64_t)time(NULL) < login->expires_at &&
              !is_rejected(login, rejected);
    }
    if (!ok)
        return false;
    int64_t left =
        login->refresh_token.length ? (int64_t)login->expires_at - time(NULL) : INT64_MAX;
    tokens->lifetime = left < 1 ? 1 : left < REREAD_INTERVAL ? (uint32_t)left : REREAD_INTERVAL;
    buffer_append(&tokens->access, login->access_token);
    return true;
}
