#include "sandbox/workspace/keys/names.h"

#include "lib/base/memory.h"
#include "sandbox/workspace/keys/mask.h"

/* A name matches if it has this start and this end; or, with no start, if it is the end. */
struct pattern {
    struct slice end;
    enum key_format format;
    const char *start;
    const char *folder; /* the end of its folder's path, if that matters */
};

#define NAMED(name, format)                                                                        \
    {                                                                                              \
        SLICE_INIT(name), format, NULL, NULL                                                       \
    }
#define INSIDE(folder, name, format)                                                               \
    {                                                                                              \
        SLICE_INIT(name), format, NULL, "/" folder "/"                                             \
    }
#define LIKE(start, end, format)                                                                   \
    {                                                                                              \
        SLICE_INIT(end), format, start, NULL                                                       \
    }

static const struct pattern patterns[] = {
    LIKE("", ".env", FORMAT_LINES),
    NAMED(".flaskenv", FORMAT_LINES),
    NAMED(".secrets", FORMAT_LINES),
    NAMED(".npmrc", FORMAT_LINES),
    NAMED(".pypirc", FORMAT_LINES),
    NAMED(".git-credentials", FORMAT_LINES),
    NAMED(".s3cfg", FORMAT_LINES),
    NAMED(".boto", FORMAT_LINES),
    NAMED(".my.cnf", FORMAT_LINES),
    NAMED(".sentryclirc", FORMAT_LINES),
    NAMED("secrets.properties", FORMAT_LINES),
    NAMED("keystore.properties", FORMAT_LINES),
    INSIDE(".aws", "credentials", FORMAT_LINES),
    INSIDE(".cargo", "credentials", FORMAT_TOML),
    NAMED("credentials.toml", FORMAT_TOML),
    LIKE("secrets.", ".toml", FORMAT_TOML),
    NAMED(".secrets.toml", FORMAT_TOML),
    NAMED(".terraformrc", FORMAT_TOML),
    LIKE("", ".tfvars", FORMAT_TOML),
    NAMED(".yarnrc.yml", FORMAT_YAML),
    LIKE("secrets.", ".yaml", FORMAT_YAML),
    LIKE("secrets.", ".yml", FORMAT_YAML),
    NAMED("credentials.yaml", FORMAT_YAML),
    NAMED("credentials.yml", FORMAT_YAML),
    NAMED("kubeconfig.yaml", FORMAT_YAML),
    NAMED("kubeconfig.yml", FORMAT_YAML),
    LIKE("", "kubeconfig", FORMAT_YAML),
    INSIDE(".kube", "config", FORMAT_YAML),
    INSIDE(".gem", "credentials", FORMAT_YAML),
    INSIDE("gh", "hosts.yml", FORMAT_YAML),
    INSIDE(".docker", "config.json", FORMAT_JSON),
    NAMED(".dockercfg", FORMAT_JSON),
    NAMED("auth.json", FORMAT_JSON),
    NAMED("token.json", FORMAT_JSON),
    NAMED("local.settings.json", FORMAT_JSON),
    LIKE("secrets.", ".json", FORMAT_JSON),
    LIKE("client_secret", ".json", FORMAT_JSON),
    LIKE("", "credentials.json", FORMAT_JSON),
    LIKE("", ".env.json", FORMAT_JSON),
    LIKE("", ".tfvars.json", FORMAT_JSON),
    LIKE("", ".tfrc.json", FORMAT_JSON),
    LIKE("", ".tfstate", FORMAT_JSON),
    NAMED(".netrc", FORMAT_NETRC),
    NAMED("_netrc", FORMAT_NETRC),
    NAMED(".pgpass", FORMAT_PGPASS),
    LIKE("", ".pem", FORMAT_PEM),
    LIKE("", ".key", FORMAT_PEM),
    LIKE("", ".p8", FORMAT_PEM),
    LIKE("", ".p12", FORMAT_OPAQUE),
    LIKE("", ".pfx", FORMAT_OPAQUE),
    LIKE("", ".ppk", FORMAT_OPAQUE),
    LIKE("", ".jks", FORMAT_OPAQUE),
    LIKE("", ".keystore", FORMAT_OPAQUE),
    NAMED(".vault-token", FORMAT_OPAQUE),
    NAMED(".vault_pass", FORMAT_OPAQUE),
};

static bool matches(const struct pattern *pattern, struct slice folder, struct slice name)
{
    return slice_ends_with(name, pattern->end) &&
           (pattern->start ? slice_starts_with(name, slice_of(pattern->start))
                           : name.length == pattern->end.length) &&
           slice_ends_with(folder, slice_of(pattern->folder));
}

/* The stem alone, or with more after a dot, a dash or an underscore. */
static inline bool has_stem(struct slice name, struct slice stem)
{
    return slice_starts_with(name, stem) &&
           (name.length == stem.length || slice_has(SLICE(".-_"), name.data[stem.length]));
}

static enum key_format format_of_env(struct slice name)
{
    if (slice_ends_with(name, SLICE(".json")))
        return FORMAT_JSON;
    if (slice_ends_with(name, SLICE(".yaml")) || slice_ends_with(name, SLICE(".yml")))
        return FORMAT_YAML;
    return slice_ends_with(name, SLICE(".toml")) ? FORMAT_TOML : FORMAT_LINES;
}

static bool is_ssh_key(struct slice name)
{
    return (has_stem(name, SLICE("id_rsa")) || has_stem(name, SLICE("id_dsa")) ||
            has_stem(name, SLICE("id_ecdsa")) || has_stem(name, SLICE("id_ed25519"))) &&
           !slice_ends_with(name, SLICE(".pub"));
}

/* Looking for one rare letter first spares most JSON files the searches. */
static bool is_service_account(struct slice name)
{
    if (!slice_ends_with(name, SLICE(".json")))
        return false;
    return (slice_has(name, 'v') && slice_contains(name, "ervice") &&
            slice_contains(name, "ccount")) ||
           (slice_has(name, '-') && slice_contains(name, "firebase-adminsdk"));
}

static enum key_format format_of(struct slice folder, struct slice name)
{
    if (name.length < 3)
        return FORMAT_NONE;
    if (has_stem(name, SLICE(".env")) || has_stem(name, SLICE(".envrc")) ||
        has_stem(name, SLICE(".dev.vars")))
        return format_of_env(name);
    if (is_ssh_key(name))
        return FORMAT_PEM;

    /* Nearly every pattern is ruled out by the last two bytes, which unrolled are a constant. */
    const char *last = name.data + name.length - 2;
#pragma GCC unroll 64
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct slice end = patterns[i].end;
        if (memcmp(end.data + end.length - 2, last, 2) == 0 && matches(&patterns[i], folder, name))
            return patterns[i].format;
    }
    return is_service_account(name) ? FORMAT_JSON : FORMAT_NONE;
}

/* Takes off one ending that editors and people give to a copy. False if there is none. */
static bool drop_copy_ending(struct slice *name)
{
    static const struct slice endings[] = {
        SLICE_INIT("~"),
        SLICE_INIT("#"),
        SLICE_INIT(".bak"),
        SLICE_INIT(".backup"),
        SLICE_INIT(".old"),
        SLICE_INIT(".orig"),
        SLICE_INIT(".save"),
        SLICE_INIT(".tmp"),
        SLICE_INIT(".new"),
        SLICE_INIT(".swp"),
        SLICE_INIT(".swo"),
        SLICE_INIT(".swn"),
        SLICE_INIT(".swx"),
        SLICE_INIT(".kate-swp"),
        SLICE_INIT(".un"),
        SLICE_INIT(" copy"),
        SLICE_INIT("___jb_tmp___"),
        SLICE_INIT("___jb_old___"),
        SLICE_INIT("."),
    };
    if (name->length == 0)
        return false;
    char last = name->data[name->length - 1];
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (endings[i].data[endings[i].length - 1] == last && slice_ends_with(*name, endings[i])) {
            name->length -= endings[i].length;
            return true;
        }
    }
    /* A date, a process id or a backup's number. */
    size_t length = name->length;
    while (length && ascii_is_digit(name->data[length - 1]))
        length--;
    if (length == name->length || length == 0 || !slice_has(SLICE(".~-"), name->data[length - 1]))
        return false;
    name->length = length - 1;
    return true;
}

enum key_format key_file_format(const char *path)
{
    const char *slash = strrchr(path, '/');
    struct slice folder = slice_bytes(path, slash ? (size_t)(slash - path) + 1 : 0);
    struct slice name = slice_of(path + folder.length);

    bool is_copy = false;
    while (drop_copy_ending(&name))
        is_copy = true;
    enum key_format format = format_of(folder, name);
    /* Emacs puts # before the name, and Vim a dot. */
    if (!format && is_copy && name.length && slice_has(SLICE("#."), name.data[0]))
        format = format_of(folder, slice_drop(name, 1));

    /* Packages come with keys for their own tests. */
    if ((format == FORMAT_PEM || format == FORMAT_OPAQUE) &&
        (slice_contains(folder, "/node_modules/") || slice_contains(folder, "/site-packages/")))
        return FORMAT_NONE;
    /* There, auth.json has the translations for a login page. */
    if (slice_is(name, "auth.json") &&
        (slice_contains(folder, "/locales/") || slice_contains(folder, "/i18n/")))
        return FORMAT_NONE;
    return format;
}

bool is_key_file_name(const char *path)
{
    return key_file_format(path) != FORMAT_NONE;
}
