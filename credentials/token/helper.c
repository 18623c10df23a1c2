#include "credentials/token/helper.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "credentials/login/refresh.h"
#include "credentials/token/credential_source.h"
#include "credentials/token/fetcher.h"
#include "ipc/control.h"
#include "ipc/policy_file.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"

struct trade {
    const struct token_recipe *recipe;
    struct credential_source source;
    struct credential_source extra;
    const char *rejected;
    struct token_fetcher fetcher;
    struct buffer credential;
    struct buffer client_secret;
    struct tokens tokens;
};

static bool read_credentials(struct trade *trade, struct error *error)
{
    bool has_extra = trade->extra.file || trade->extra.store_name.length;
    return credential_source_read(&trade->source, &trade->credential, error) &&
           (!has_extra || credential_source_read(&trade->extra, &trade->client_secret, error));
}

static bool ask(struct trade *trade, struct error *error)
{
    SCOPED(grant_request_free) struct grant_request request = {0};
    return grant_request_make(trade->recipe, buffer_slice(&trade->credential),
                              buffer_slice(&trade->client_secret), time(NULL), &request, error) &&
           token_fetcher_send(&trade->fetcher, &request, &trade->tokens, error);
}

static bool ask_and_save(struct trade *trade, struct error *error)
{
    struct slice old = buffer_slice(&trade->credential);
    if (!credential_source_rehearse(&trade->source, old, error))
        return false;
    bool ok = ask(trade, error);

    struct error unsaved;
    struct slice new = buffer_slice(&trade->tokens.refresh);
    if (new.length && !credential_source_replace(&trade->source, old, new, &unsaved))
        return error_set(error, "the new refresh token is lost: %s", unsaved.message);
    return ok;
}

static bool obtain(struct trade *trade, struct error *error)
{
    if (trade->recipe->grant == GRANT_LOGIN)
        return login_obtain(&trade->source, trade->rejected, &trade->fetcher, &trade->tokens,
                            error);
    if (trade->recipe->grant != GRANT_REFRESH_TOKEN)
        return read_credentials(trade, error) && ask(trade, error);
    SCOPED_DESCRIPTOR lock = credential_source_lock(&trade->source, error);
    return lock >= 0 && read_credentials(trade, error) && ask_and_save(trade, error);
}

static bool print_token(const struct tokens *tokens, struct error *error)
{
    SCOPED(buffer_free) struct buffer output = {0};
    buffer_put_decimal(&output, tokens->lifetime);
    buffer_put_u8(&output, '\n');
    buffer_append(&output, buffer_slice(&tokens->access));
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&output), error);
}

static bool run(const struct policy *policy, const char *which, const char *state_folder,
                const char *rejected, struct error *error)
{
    uint64_t index = 0;
    if (!slice_to_number(slice_of(which), POLICY_SECRET_LIMIT, &index) ||
        index >= policy->secret_count || !policy->secrets[index].token)
        return error_set(error, "the policy has no such token");
    const struct secret *secret = &policy->secrets[index];
    struct trade trade = {
        .recipe = secret->token,
        .source = {secret->file, secret->store_name, state_folder},
        .extra = {secret->extra_file, secret->extra_store_name, state_folder},
        .rejected = rejected,
    };
    if ((trade.recipe->grant == GRANT_LOGIN && !login_detach(error)) ||
        !token_fetcher_start(&trade.fetcher, policy, trade.recipe->grant, error))
        return false;
    bool ok = obtain(&trade, error) && print_token(&trade.tokens, error);
    token_fetcher_finish(&trade.fetcher);
    if (!ok && trade.tokens.retry_after)
        (void)fprintf(stderr, "%u\n", trade.tokens.retry_after);
    buffer_free(&trade.credential);
    buffer_free(&trade.client_secret);
    tokens_free(&trade.tokens);
    return ok;
}

int token_main(int argc, char **argv)
{
    struct error error;
    struct policy *policy = NULL;
    (void)prctl(PR_SET_NAME, "keyhole-token");
    if (argc != 3 && argc != 4)
        error_format(&error, "keyhole-token is started by keyhole itself");
    else if (confine_memory(&error))
        policy = policy_file_read(TOKEN_POLICY_DESCRIPTOR, &error);
    bool ok = policy && run(policy, argv[1], argv[2], argc == 4 ? argv[3] : "", &error);
    if (!ok)
        report("%s", error.message);
    policy_free(policy);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
