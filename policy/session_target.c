#include "policy/session_target.h"

#include "lib/base/encoding.h"
#include "lib/url/url.h"
#include "policy/host_port.h"
#include "policy/ssh_rules.h"

enum {
    NAME_LIMIT = 63, /* PostgreSQL cuts a longer name, which could then be another's */
};

static const struct {
    const char *name;
    uint16_t port;
    const char *form;
} protocols[] = {
    [SESSION_POSTGRES] = {"postgres", 5432, "postgres://USER@HOST[:PORT]/DATABASE"},
    [SESSION_SSH] = {"ssh", SSH_DEFAULT_PORT, "ssh://USER@HOST[:PORT][/REPOSITORY]"},
};

const char *session_protocol_name(enum session_protocol protocol)
{
    return protocols[protocol].name;
}

enum session_protocol session_protocol_of(struct slice text)
{
    struct slice scheme = slice_before(text, ':');
    if (!slice_starts_with(slice_drop(text, scheme.length), SLICE("://")))
        return SESSION_NONE;
    if (slice_equal_fold(scheme, SLICE("postgres")) ||
        slice_equal_fold(scheme, SLICE("postgresql")))
        return SESSION_POSTGRES;
    return slice_equal_fold(scheme, SLICE("ssh")) ? SESSION_SSH : SESSION_NONE;
}

static bool parse_name(struct slice text, struct arena *arena, struct slice *name)
{
    SCOPED(buffer_free) struct buffer decoded = {0};
    decode_percent(&decoded, text, false);
    *name = arena_copy(arena, buffer_slice(&decoded));
    for (size_t i = 0; i < name->length; i++) {
        if ((uint8_t)name->data[i] < ' ')
            return false;
    }
    return name->length > 0 && name->length <= NAME_LIMIT && !slice_has(text, '/') &&
           !slice_has(text, '*');
}

/* It may be absent. */
static bool parse_repository(struct slice path, struct arena *arena, struct slice *repository)
{
    *repository = arena_copy(arena, slice_without_suffix(path, SLICE(".git")));
    return !path.length || ssh_is_repository(*repository);
}

bool session_target_parse(struct slice text, struct arena *arena, struct session_target *target,
                          struct error *error)
{
    *target = (struct session_target){.protocol = session_protocol_of(text)};
    REQUIRE(target->protocol);
    struct slice user;
    struct slice authority;
    struct slice path;
    bool has_user = slice_cut(slice_drop(text, slice_find(text, ':') + 3), '@', &user, &authority);
    slice_cut(authority, '/', &authority, &path);
    if (has_user && slice_has(user, ':'))
        return error_set(error, "a rule holds no password; remove it, and make it the secret's "
                                "value");
    if (!url_has_only_safe_bytes(text) || slice_has(text, '?') || slice_has(text, '#') ||
        !has_user || !parse_name(user, arena, &target->user) ||
        destination_parse(SCHEME_TCP, authority, &target->destination) ||
        (target->protocol == SESSION_SSH ? !parse_repository(path, arena, &target->database)
                                         : !parse_name(path, arena, &target->database)))
        return error_set(error,
                         "write %s, with no wildcard or query, names of up to %d bytes, and %%XX "
                         "for odd characters",
                         protocols[target->protocol].form, NAME_LIMIT);
    if (!target->destination.port)
        target->destination.port = protocols[target->protocol].port;

    SCOPED(buffer_free) struct buffer canonical = {0};
    session_target_write(target, SLICE(""), SLICE(""), &canonical);
    target->text = arena_copy(arena, buffer_slice(&canonical));
    return true;
}

void session_target_write(const struct session_target *target, struct slice password,
                          struct slice authority, struct buffer *output)
{
    /* SQLAlchemy knows only the longer scheme, and every other client knows both. */
    bool is_long = password.length && target->protocol == SESSION_POSTGRES;
    buffer_printf(output, "%s%s://", protocols[target->protocol].name, is_long ? "ql" : "");
    encode_percent(output, target->user);
    if (password.length)
        buffer_put_u8(output, ':');
    encode_percent(output, password);
    buffer_put_u8(output, '@');
    if (authority.length)
        buffer_append(output, authority);
    else
        destination_write_authority(&target->destination, output);
    if (target->database.length)
        buffer_put_u8(output, '/');
    (target->protocol == SESSION_SSH ? buffer_append : encode_percent)(output, target->database);
}

void session_target_write_variable(const struct policy *policy, const struct session_target *target,
                                   struct slice ticket, struct slice authority,
                                   struct buffer *output)
{
    SCOPED(buffer_free) struct buffer password = {0};
    buffer_append(&password, policy->secrets[target->secret].placeholder);
    if (ticket.length)
        buffer_printf(&password, ":%.*s", SLICE_PRINT(ticket));
    session_target_write(target, buffer_slice(&password), authority, output);
    buffer_append(output, POSTGRES_URL_QUERY);
}

bool postgres_password_of(struct slice value, struct buffer *password)
{
    if (session_protocol_of(value) != SESSION_POSTGRES) {
        buffer_append(password, value);
        return true;
    }
    struct slice login;
    struct slice user;
    struct slice rest = slice_drop(value, slice_find(value, ':') + 3);
    if (slice_cut(rest, '@', &login, &rest) && slice_cut(login, ':', &user, &login))
        decode_percent(password, login, false);
    return buffer_length(password) && !slice_has(buffer_slice(password), '\0');
}

const struct session_target *session_target_at(const struct session_target *first,
                                               const struct destination *destination)
{
    struct slice host = destination_host(destination);
    for (; first; first = first->next) {
        struct slice own = destination_host(&first->destination);
        if (first->destination.port == destination->port &&
            (slice_equal(own, host) || (host_is_localhost(own) && host_is_localhost(host))))
            break;
    }
    return first;
}

const struct session_target *session_target_like(const struct session_target *first,
                                                 const struct session_target *like)
{
    for (; (first = session_target_at(first, &like->destination)); first = first->next) {
        if (first->protocol == like->protocol && slice_equal(first->user, like->user) &&
            slice_equal(first->database, like->database))
            break;
    }
    return first;
}

const struct session_target *session_target_of(const struct policy *policy, size_t secret)
{
    const struct session_target *target = policy->targets;
    while (target && target->secret != secret)
        target = target->next;
    return target;
}

bool policy_has_target(const struct policy *policy, const struct session_target *like,
                       struct slice secret)
{
    const struct session_target *target = session_target_like(policy->targets, like);
    while (target && !slice_equal(policy->secrets[target->secret].name, secret))
        target = session_target_like(target->next, like);
    return target != NULL;
}
