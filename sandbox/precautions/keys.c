#include "sandbox/precautions/keys.h"

#include <fnmatch.h>

#include "lib/base/memory.h"
#include "sandbox/precautions/git_config.h"

/* Longer than account names tend to be, and no longer than the shortest common token. */
#define TOKEN_LENGTH 20

static bool contains(struct slice text, const char *needle)
{
    return slice_search(text, slice_of(needle)) < text.length;
}

static bool is_filled(struct slice contents)
{
    return contents.length > 0;
}

static bool has_private_key(struct slice contents)
{
    return contains(contents, "PRIVATE KEY-----");
}

static bool has_npm_token(struct slice contents)
{
    for (struct slice line, name, value; slice_next(&contents, '\n', &line);) {
        slice_cut(line, '=', &name, &value);
        name = slice_trim(name);
        value = slice_trim(slice_take(value, slice_find(value, '\r')));
        bool is_comment =
            slice_starts_with(name, SLICE("#")) || slice_starts_with(name, SLICE(";"));
        /* ${NAME} only refers to the environment. */
        if (!is_comment && value.length && !contains(value, "${") &&
            (contains(name, "_auth") || contains(name, "_password")))
            return true;
    }
    return false;
}

/* The first pattern that matches decides. */
static const struct {
    const char *pattern;
    bool (*confirms)(struct slice contents); /* null if the file is harmless */
    const char *clause;
} kinds[] = {
    {"*.example", NULL, NULL},
    {"*.sample", NULL, NULL},
    {"*.template", NULL, NULL},
    {".env", is_filled, "may hold keys"},
    {".env.*", is_filled, "may hold keys"},
    {".npmrc", has_npm_token, "holds a token"},
    {".netrc", is_filled, "may hold passwords"},
    {".pypirc", is_filled, "may hold a token"},
    {".git-credentials", is_filled, "may hold passwords"},
    {"id_rsa", is_filled, "may be a private key"},
    {"id_dsa", is_filled, "may be a private key"},
    {"id_ecdsa", is_filled, "may be a private key"},
    {"id_ed25519", is_filled, "may be a private key"},
    {"id_*_sk", is_filled, "may be a private key"},
    {"*.p12", is_filled, "may hold a private key"},
    {"*.pfx", is_filled, "may hold a private key"},
    {"*.pem", has_private_key, "holds a private key"},
    {"*.key", has_private_key, "holds a private key"},
};

const char *likely_key_in_file(const struct tree *tree, const struct tree_entry *entry)
{
    size_t i = 0;
    while (i < COUNT_OF(kinds) && fnmatch(kinds[i].pattern, entry->name, 0) != 0)
        i++;
    if (i == COUNT_OF(kinds) || !kinds[i].confirms)
        return NULL;

    struct buffer contents = {0};
    bool confirmed =
        tree_read(tree, entry->path, &contents) && kinds[i].confirms(buffer_slice(&contents));
    buffer_free(&contents);
    return confirmed ? kinds[i].clause : NULL;
}

static bool has_url_with_credential(struct slice text)
{
    size_t scheme_end = slice_search(text, SLICE("://"));
    struct slice authority = slice_drop(text, scheme_end + 3);
    struct slice userinfo, host, user, password;
    if (!slice_cut(slice_take(authority, slice_find(authority, '/')), '@', &userinfo, &host))
        return false;
    slice_cut(userinfo, ':', &user, &password);
    return password.length > 0 ||
           (user.length >= TOKEN_LENGTH && contains(slice_take(text, scheme_end), "http"));
}

static bool is_credential_header(struct slice header)
{
    static const char *const endings[] = {"authorization", "token", "key", "cookie"};
    struct slice name = slice_trim(slice_take(header, slice_find(header, ':')));
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct slice ending = slice_of(endings[i]);
        if (name.length >= ending.length &&
            slice_equal_fold(slice_drop(name, name.length - ending.length), ending))
            return true;
    }
    return false;
}

const char *likely_key_in_git_config(struct slice contents)
{
    const char *clause = NULL;
    struct git_config config = {.rest = contents};
    while (!clause && git_config_next(&config)) {
        struct slice value = buffer_slice(&config.value);
        if (has_url_with_credential(value) || has_url_with_credential(config.subsection))
            clause = "has a remote with a password or token";
        else if (slice_equal_fold(config.name, SLICE("extraHeader")) && is_credential_header(value))
            clause = "has an extraHeader with a credential";
        config.subsection = (struct slice){0}; /* once is enough, however many settings follow */
    }
    buffer_free(&config.value);
    return clause;
}
