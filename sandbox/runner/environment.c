#include "sandbox/runner/environment.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/buffer.h"
#include "policy/session_target.h"
#include "sandbox/files/client_files.h"
#include "sandbox/files/installs.h"
#include "sandbox/files/toolchains.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* Who the user is, and how their terminal and language work. */
static const char *const inherited[] = {
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
    "EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
};

/* Which of a toolchain's versions to run. */
static const char *const versions[] = {
    "*ENV_VERSION", "ASDF_*_VERSION", "MISE_*_VERSION", "MISE_ENV", "RUSTUP_TOOLCHAIN",
};

static void inherit(struct words *environment, const char *name)
{
    const char *value = getenv(name);
    if (value)
        words_set(environment, slice_of(name), slice_of(value));
}

static void inherit_matching(struct words *environment, const char *pattern)
{
    for (char **entry = environ; *entry; entry++) {
        SCOPED_STRING name = format_string("%.*s", (int)strcspn(*entry, "="), *entry);
        if (fnmatch(pattern, name, 0) == 0)
            inherit(environment, name);
    }
}

static void inherit_toolchains(struct words *environment, const struct view *view)
{
    for (size_t i = 0; i < toolchain_count; i++) {
        SCOPED_STRING root = toolchain_chosen_root(&toolchains[i]);
        if (root && toolchains[i].needs_variable)
            words_set(environment, slice_of(toolchains[i].variable), slice_of(root));
    }
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        inherit_matching(environment, versions[i]);
    /* Maven and Gradle run this Java, and not the one on PATH. If it is hidden, they say so. */
    inherit(environment, "JAVA_HOME");
    /* mise has no record in here of which files the user trusts, and would stop to ask. */
    words_set(environment, SLICE("MISE_TRUSTED_CONFIG_PATHS"), SLICE("/"));
    installs_set_variables(view, environment);
}

/* Messages quote the name alone: the value may be a key that was given by mistake. */
static bool grant(struct words *environment, const struct policy *policy, const char *request,
                  struct error *error)
{
    struct slice name;
    struct slice value;
    bool has_value = slice_cut(slice_of(request), '=', &name, &value);
    if (!name.length || ascii_is_digit(name.data[0]) || !slice_is_alphanumeric(name, "_"))
        return error_set(error, "--env takes NAME or NAME=VALUE, "
                                "with a name of letters, digits and underscores");
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (slice_equal(policy->secrets[i].name, name))
            return error_set(error,
                             "--env %.*s: the policy has a secret of that name, and the command "
                             "gets its placeholder; drop the flag",
                             SLICE_PRINT(name));
    }
    if (has_value)
        words_set(environment, name, value);
    else
        inherit(environment, request);
    return true;
}

void environment_add_trust(struct words *environment, const char *bundle)
{
    static const char *const names[] = {
        "SSL_CERT_FILE", /* OpenSSL, Go, uv, httpx */
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
        "REQUESTS_CA_BUNDLE",
        "PIP_CERT",
        "CARGO_HTTP_CAINFO",
        "AWS_CA_BUNDLE",
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        words_set(environment, slice_of(names[i]), slice_of(bundle));
}

/* Not for everyone: once libpq has roots, sslmode=require verifies too, even in a raw tunnel. */
void environment_add_postgres_trust(struct words *environment, const struct policy *policy,
                                    const char *bundle)
{
    /* Under --via, the variables are all that is known of the secrets. */
    for (size_t i = 0; i < policy->variable_count; i++) {
        if (slice_ends_with(policy->variables[i].value, POSTGRES_URL_QUERY))
            words_set(environment, SLICE("PGSSLROOTCERT"), slice_of(bundle));
    }
}

void environment_add_policy(struct words *environment, const struct policy *policy,
                            const char *files_folder)
{
    for (size_t i = 0; i < policy->variable_count; i++) {
        SCOPED(buffer_free) struct buffer value = {0};
        client_files_expand(&value, policy->variables[i].value, files_folder);
        words_set(environment, policy->variables[i].name, buffer_slice(&value));
    }
}

bool environment_make(const struct environment_options *options, struct words *environment,
                      struct error *error)
{
    words_set(environment, SLICE("PATH"), SLICE(DEFAULT_PATH));
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        inherit(environment, inherited[i]);
    inherit_toolchains(environment, options->view);
    words_set(environment, SLICE("HOME"), slice_of(options->view->home));
    words_set(environment, SLICE("PWD"), slice_of(options->view->working_folder));
    /* Without this, Claude Code refuses to run unattended as uid 0. */
    if (getuid() == 0)
        words_set(environment, SLICE("IS_SANDBOX"), SLICE("1"));

    environment_add_trust(environment, TRUST_BUNDLE_PATH);
    view_set_variables(options->view, environment);
    /* Node adds these to its own roots, and would parse the whole bundle at every start. */
    words_set(environment, SLICE("NODE_EXTRA_CA_CERTS"), SLICE(TRUST_AUTHORITY_PATH));

    const struct policy *policy = options->policy;
    environment_add_postgres_trust(environment, policy, TRUST_BUNDLE_PATH);
    environment_add_policy(environment, policy, CLIENT_FILES_PATH);
    for (size_t i = 0; i < options->requests->count; i++) {
        if (!grant(environment, policy, options->requests->items[i], error))
            return false;
    }
    return true;
}
