#include "ssh/known_hosts.h"

#include <openssl/hmac.h>

#include "lib/base/encoding.h"
#include "policy/ssh_rules.h"

#define HASH_MARK "|1|"

static struct slice next_field(struct slice *line)
{
    *line = slice_trim(*line);
    struct slice field = slice_before(slice_before(*line, ' '), '\t');
    *line = slice_drop(*line, field.length);
    return field;
}

static bool matches_hash(struct slice hashed, struct slice name)
{
    SCOPED(buffer_free) struct buffer salt = {0};
    SCOPED(buffer_free) struct buffer hash = {0};
    struct slice first;
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    return slice_cut(hashed, '|', &first, &hashed) && decode_base64(&salt, first) &&
           decode_base64(&hash, hashed) && buffer_length(&salt) &&
           HMAC(EVP_sha1(), buffer_slice(&salt).data, (int)buffer_length(&salt),
                (const uint8_t *)name.data, name.length, digest, &length) &&
           slice_equal(buffer_slice(&hash), slice_bytes(digest, length));
}

/* Only * and ? are special. After a mismatch, the last star takes one more byte. */
static bool matches_pattern(struct slice pattern, struct slice name)
{
    size_t at = 0;
    size_t after_star = 0;
    for (size_t i = 0, resumed = 0; i < name.length;) {
        int c = at < pattern.length ? (uint8_t)ascii_lower(pattern.data[at]) : '\0';
        if (c == '*') {
            after_star = ++at;
            resumed = i;
        } else if (c == '?' || c == (uint8_t)name.data[i]) {
            at++;
            i++;
        } else if (after_star) {
            at = after_star;
            i = ++resumed;
        } else {
            return false;
        }
    }
    while (at < pattern.length && pattern.data[at] == '*')
        at++;
    return at == pattern.length;
}

static bool names_host(struct slice hosts, struct slice name)
{
    if (slice_starts_with(hosts, SLICE(HASH_MARK)))
        return matches_hash(slice_drop(hosts, strlen(HASH_MARK)), name);
    bool is_named = false;
    for (struct slice pattern; slice_next(&hosts, ',', &pattern);) {
        bool is_negated = slice_starts_with(pattern, SLICE("!"));
        if (!matches_pattern(slice_drop(pattern, is_negated), name))
            continue;
        if (is_negated)
            return false;
        is_named = true;
    }
    return is_named;
}

static enum host_key_status check_line(struct slice line, struct slice name, struct slice type,
                                       struct slice key)
{
    struct slice first = next_field(&line);
    bool is_revocation = slice_is(first, "@revoked");
    struct slice hosts = is_revocation ? next_field(&line) : first;
    if (!hosts.length || slice_has(SLICE("#@"), hosts.data[0]) ||
        !slice_equal(next_field(&line), type))
        return HOST_KEY_UNKNOWN;
    bool is_same = slice_equal(next_field(&line), key);
    /* Whoever has a stolen key can show it under any name and port. */
    if (is_revocation)
        return is_same ? HOST_KEY_REVOKED : HOST_KEY_UNKNOWN;
    if (!names_host(hosts, name))
        return HOST_KEY_UNKNOWN;
    return is_same ? HOST_KEY_KNOWN : HOST_KEY_CHANGED;
}

enum host_key_status known_hosts_check(struct slice text, const struct destination *destination,
                                       struct slice type, struct slice key)
{
    SCOPED(buffer_free) struct buffer name = {0};
    ssh_host_write(destination, &name);
    enum host_key_status status = HOST_KEY_UNKNOWN;
    for (struct slice line; slice_next(&text, '\n', &line);) {
        enum host_key_status found =
            check_line(slice_without_suffix(line, SLICE("\r")), buffer_slice(&name), type, key);
        status = found > status ? found : status;
    }
    return status;
}
