#include "config/ssh_clients.h"

#include <sodium.h>

#include "config/section.h"
#include "lib/base/encoding.h"
#include "policy/github.h"
#include "policy/ssh_rules.h"

#define GIT_SETTINGS "GIT_CONFIG_PARAMETERS"
#define SIGN_FILE "git-sign"

/* git runs it in place of ssh-keygen. To sign, it names a file last, and reads FILE.sig. */
static const char sign_script[] =
    "#!/bin/sh\n"
    "[ \"$1 $2\" = '-Y sign' ] || exec ssh-keygen \"$@\"\n"
    "for file; do :; done\n"
    "exec ssh -F \"${" SSH_CONFIG_VARIABLE ":-/dev/null}\" -T -o BatchMode=yes " GIT_SIGNING_ACCOUNT
    " sign <\"$file\" >\"$file.sig\"\n";

/* git insists on a key's name, which the script does not use. */
static const char sign_settings[] = "'gpg.format=ssh' 'gpg.ssh.program={files}/" SIGN_FILE "' "
                                    "'user.signingkey=keyhole' 'commit.gpgsign=true'";

static struct slice find(const struct variable *list, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (slice_is(list[i].name, name))
            return list[i].value;
    }
    return (struct slice){0};
}

struct slice ssh_clients_file(const struct policy *policy, const char *name)
{
    return find(policy->files, policy->file_count, name);
}

/* After whatever a preset has put there. */
static void add_to_file(struct policy *policy, const char *name, struct slice text)
{
    struct slice old = ssh_clients_file(policy, name);
    variables_set(&policy->files, &policy->file_count, slice_of(name),
                  slice_of(arena_format(&policy->arena, "%.*s%s%.*s", SLICE_PRINT(old),
                                        old.length ? "\n" : "", SLICE_PRINT(text))));
}

/* The same on every run and replica. Adds the public half as a line of known_hosts ends. */
static void derive_host_key(struct policy *policy, const uint8_t *seed, struct buffer *public_text)
{
    static const uint8_t label[] = "ssh host key";
    uint8_t own_seed[crypto_sign_SEEDBYTES];
    uint8_t public[crypto_sign_PUBLICKEYBYTES];
    uint8_t private[crypto_sign_SECRETKEYBYTES];
    REQUIRE(crypto_generichash_blake2b(own_seed, sizeof own_seed, label, sizeof label - 1, seed,
                                       POLICY_SEED_SIZE) == 0);
    crypto_sign_seed_keypair(public, private, own_seed);

    SCOPED(buffer_free) struct buffer blob = {0};
    buffer_put_string(&blob, SLICE("ssh-ed25519"));
    buffer_put_string(&blob, slice_bytes(public, sizeof public));
    buffer_append(public_text, SLICE("ssh-ed25519 "));
    encode_base64(public_text, buffer_slice(&blob));

    /* OpenSSH's PROTOCOL.key, with no cipher. libssh takes an Ed25519 key in no other form. */
    SCOPED(buffer_free) struct buffer file = {0};
    buffer_append(&file, SLICE("openssh-key-v1\0\0\0\0\4none\0\0\0\4none\0\0\0\0\0\0\0\1"));
    buffer_put_string(&file, buffer_slice(&blob));
    size_t begun = buffer_begin_string(&file);
    buffer_put_u64(&file, 0); /* two equal check numbers */
    buffer_append(&file, buffer_slice(&blob));
    buffer_put_string(&file, slice_bytes(private, sizeof private));
    buffer_append(&file, SLICE("\0\0\0\0\1\2\3\4\5")); /* no comment, and padding */
    buffer_end_string(&file, begun);

    buffer_clear(&blob);
    encode_base64(&blob, buffer_slice(&file));
    policy->ssh_host_key = slice_of(
        arena_format(&policy->arena,
                     "-----BEGIN OPENSSH PRIVATE KEY-----\n%s\n-----END OPENSSH PRIVATE KEY-----\n",
                     buffer_string(&blob)));
}

/* Takes a setting out of git's list, which may not start with a space. */
static void remove_setting(struct buffer *settings, const char *setting)
{
    SCOPED_STRING copy = copy_string(buffer_string(settings));
    struct slice text = slice_of(copy);
    size_t at = slice_search(text, slice_of(setting));
    buffer_truncate(settings, at);
    buffer_append(settings, slice_trim(slice_drop(text, at + strlen(setting))));
}

/* `start` is how a remote names the host. git takes the longest prefix that fits. */
static void keep_remote(struct buffer *settings, const struct session_target *target,
                        const char *start)
{
    const char *host = target->destination.host;
    SCOPED_STRING rewrite = format_string("'url.https://%s/.insteadOf=%s'", host, start);
    if (!target->database.length) {
        remove_setting(settings, rewrite);
    } else if (slice_contains(buffer_slice(settings), rewrite) &&
               slice_is_alphanumeric(target->database, "/._-")) {
        SCOPED_STRING path = format_string("%.*s", SLICE_PRINT(target->database));
        buffer_printf(settings, " 'url.%s%s.insteadOf=%s%s'", start, path, start, path);
        /* acme/app is a prefix of acme/app-docs as well. */
        buffer_printf(settings, " 'url.https://%s/%s-.insteadOf=%s%s-'", host, path, start, path);
    }
}

/*
 * A preset sends a host's SSH remotes over HTTPS, for want of a key. With github-write they stay
 * there, since only GitHub's API says which branch is the default.
 */
static void keep_remotes(const struct policy *policy, bool of_deploy_keys, struct buffer *settings)
{
    for (const struct session_target *target = policy->targets; target; target = target->next) {
        if (target->protocol != SESSION_SSH || (target->database.length > 0) != of_deploy_keys ||
            !slice_is(target->user, "git") || target->destination.port != SSH_DEFAULT_PORT ||
            github_applies(policy, &target->destination))
            continue;
        SCOPED_STRING as_scp = format_string("git@%s:", target->destination.host);
        SCOPED_STRING as_url = format_string("ssh://git@%s/", target->destination.host);
        keep_remote(settings, target, as_scp);
        keep_remote(settings, target, as_url);
    }
}

static void describe_target(const struct session_target *target, const char *key,
                            struct buffer *known_hosts, struct buffer *config)
{
    struct slice host = destination_host(&target->destination);
    if (slice_starts_with(host, SLICE("[")))
        host = slice_without_suffix(slice_drop(host, 1), SLICE("]"));
    ssh_host_write(&target->destination, known_hosts);
    buffer_printf(known_hosts, " %s\n", key);
    /* For a command that names no user. ssh takes the first that fits. */
    if (slice_is_alphanumeric(target->user, "-_."))
        buffer_printf(config, "Host %.*s\n    User %.*s\n", SLICE_PRINT(host),
                      SLICE_PRINT(target->user));
}

void ssh_clients_add(struct policy *policy, const uint8_t seed[POLICY_SEED_SIZE])
{
    SCOPED(buffer_free) struct buffer key = {0};
    SCOPED(buffer_free) struct buffer known_hosts = {0};
    SCOPED(buffer_free) struct buffer config = {0};
    SCOPED(buffer_free) struct buffer settings = {0};
    struct slice old_settings = find(policy->variables, policy->variable_count, GIT_SETTINGS);
    buffer_append(&settings, old_settings);
    keep_remotes(policy, false, &settings);
    keep_remotes(policy, true, &settings);
    for (const struct session_target *target = policy->targets; target; target = target->next) {
        if (target->protocol != SESSION_SSH)
            continue;
        if (!policy->ssh_host_key.length)
            derive_host_key(policy, seed, &key);
        describe_target(target, buffer_string(&key), &known_hosts, &config);
        if (destination_signs_for_git(&target->destination)) {
            buffer_printf(&settings, "%s%s", buffer_length(&settings) ? " " : "", sign_settings);
            variables_set(&policy->files, &policy->file_count, SLICE(SIGN_FILE),
                          slice_of(sign_script));
        }
    }
    if (!policy->ssh_host_key.length)
        return;
    add_to_file(policy, SSH_KNOWN_HOSTS_FILE, buffer_slice(&known_hosts));
    add_to_file(policy, SSH_CONFIG_FILE, buffer_slice(&config));
    if (!slice_equal(old_settings, buffer_slice(&settings)))
        variables_set(&policy->variables, &policy->variable_count, SLICE(GIT_SETTINGS),
                      arena_copy(&policy->arena, buffer_slice(&settings)));
}

bool ssh_clients_log_in(const struct policy *policy)
{
    const struct session_target *target = policy->targets;
    while (target &&
           (target->protocol != SESSION_SSH || destination_signs_for_git(&target->destination)))
        target = target->next;
    return target != NULL;
}
