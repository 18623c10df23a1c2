#include "cli/advice/warnings.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/advice/relays.h"
#include "config/document.h"
#include "policy/decision.h"
#include "policy/host_port.h"
#include "policy/rule_index.h"
#include "policy/session_target.h"
#include "policy/suggestion.h"
#include "policy/upstream_proxy.h"

struct review {
    const struct policy *policy;
    warning_handler *handler;
    void *context;
    size_t count;
};

PRINTF_LIKE(3, 4)
static void warn(struct review *review, struct position position, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    struct error warning;
    (void)error_at(&warning, position, "warning: %s", buffer_string(&text));
    review->handler(review->context, warning.message);
    review->count++;
}

static bool find_destination(const struct rule *rule, struct destination *host)
{
    if (rule->host.kind != HOST_EXACT || destination_parse(rule->scheme, rule->host.name, host))
        return false;
    host->port = rule->port;
    return true;
}

static bool names_blocked_address(const struct policy *policy, const struct rule *rule)
{
    struct destination host;
    return find_destination(rule, &host) && host.address.family != ADDRESS_NONE &&
           !policy_permits_address(policy, &host, &host.address, false);
}

static bool names_host_port(const struct policy *policy, const struct rule *rule)
{
    struct destination host;
    return find_destination(rule, &host) && policy_names_host_port(policy, &host) &&
           !session_target_at(policy->targets, &host);
}

static void warn_of_relay(void *review, const struct rule *rule, const char *text)
{
    warn(review, rule->position, "\"%s\" %s", rule->text.data, text);
}

static void review_allowing_rule(struct review *review, const struct rule *rule)
{
    const char *text = rule->text.data;
    if (rule->host.kind == HOST_ANY)
        warn(review, rule->position,
             "\"%s\" lets the agent send data to any public host; name the hosts it needs", text);
    else if (rule->host.kind == HOST_BELOW && !slice_has(rule->host.name, '.'))
        warn(review, rule->position,
             "\"%s\" covers a whole top-level domain; name the hosts that the agent needs", text);
    else
        relays_find(review->policy, rule, warn_of_relay, review);
    if (rule->scheme == SCHEME_HTTP && !names_host_port(review->policy, rule))
        warn(review, rule->position,
             "\"%s\" is cleartext, which anyone on the way can read and change; prefer https",
             text);
    else if (rule->scheme == SCHEME_TLS)
        warn(review, rule->position,
             "\"%s\" is not decrypted, so the agent can ask its server for any other site there "
             "(domain fronting); remove tls:// unless the client pins certificates",
             text);
    else if (rule->scheme == SCHEME_HTTPS && rule->port == scheme_default_port(SCHEME_HTTP))
        warn(review, rule->position, "\"%s\" means HTTPS on port 80; write http:// for cleartext",
             text);
    if (names_blocked_address(review->policy, rule))
        warn(review, rule->position,
             "\"%s\" has no effect, as its address is not public; see upstream.private", text);
}

/* Each pattern is tried as a path of the other, which misses only those that overlap crosswise. */
static bool may_share_a_request(const struct rule *a, const struct rule *b)
{
    if (a->methods && b->methods && !(a->methods & b->methods))
        return false;
    return !rule_has_path(a) || !rule_has_path(b) ||
           path_pattern_matches(&a->path, 0, b->path.readings[0], true) ||
           path_pattern_matches(&b->path, 0, a->path.readings[0], true);
}

/* The secrets that are bound to the host; with `rule`, only those that may go with its requests. */
static secret_set find_secrets(const struct policy *policy, const struct destination *host,
                               const struct rule *rule)
{
    struct host_entries entries;
    rule_index_find(policy->index, host, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    secret_set secrets = 0;
    for (const struct rule *other; (other = rule_cursor_next(&cursor));) {
        if (!rule || may_share_a_request(rule, other))
            secrets |= policy_own_secrets(policy, other->secret);
    }
    return secrets;
}

/* Asking binds no secret, so a client that sends its placeholder is refused with no question. */
static void review_asked_secrets(struct review *review, const struct rule *rule)
{
    const struct policy *policy = review->policy;
    struct destination host;
    if (destination_parse(SCHEME_HTTPS, rule->host.name, &host) != REFUSAL_NONE)
        return;
    secret_set bound = find_secrets(policy, &host, NULL);
    if (!bound || find_secrets(policy, &host, rule))
        return;

    const struct policy *wider = policy->wider;
    while (wider && !find_secrets(wider, &host, rule))
        wider = wider->wider;
    const struct secret *secret = &policy->secrets[__builtin_ctzll(bound)];
    SCOPED_STRING fix =
        wider
            ? format_string("add the preset %s, and ask about or deny the rest of what that allows",
                            wider->name.data)
            : format_string("add the rule to secrets.%s.to%s", secret->name.data,
                            secret->has_own_rules ? "" : ", which replaces the preset's list");
    warn(review, rule->position,
         "\"%s\" binds no secret, so a request with %s is refused with no question; %s",
         rule->text.data, secret->name.data, fix);
}

static void review_asking_rule(struct review *review, const struct rule *rule)
{
    if (rule->host.kind == HOST_ANY)
        warn(review, rule->position,
             "\"%s\" under ask offers every public host for approval, even one that no rule "
             "allows; name the hosts that it is meant for",
             rule->text.data);
    else if (rule->host.kind == HOST_EXACT && rule->scheme == SCHEME_HTTPS)
        review_asked_secrets(review, rule);
    if (rule_opens_tunnel(rule))
        warn(review, rule->position,
             "\"%s\" is not decrypted, so an approval covers whatever is then sent on that "
             "connection; ask about requests where you can",
             rule->text.data);
}

static struct slice written_path(const struct rule *rule)
{
    if (!rule_has_path(rule))
        return (struct slice){0};
    struct slice text = slice_take(rule->text, slice_find(rule->text, '?'));
    size_t slash = slice_find(text, '/');
    if (slash > 0 && text.data[slash - 1] == ':') /* of the scheme */
        text = slice_drop(text, slash + 2);
    return slice_drop(text, slice_find(text, '/'));
}

/* Like OWNER or PROJECT_ID, which API docs write for a value. */
static bool is_in_capitals(struct slice segment)
{
    for (size_t i = 0; i < segment.length; i++) {
        char c = segment.data[i];
        if ((c < 'A' || c > 'Z') && c != '_' && !(c == '-' && i > 0))
            return false;
    }
    return segment.length > 1 && !slice_is(segment, "HEAD");
}

/* These forms are valid, but often match less than their writer thinks. */
static void review_refused_path(struct review *review, const struct rule *rule)
{
    struct slice path = written_path(rule);
    if (slice_ends_with(path, SLICE("*")) && !slice_ends_with(path, SLICE("**")))
        warn(review, rule->position,
             "\"%s\" matches nothing deeper, as * stays within one segment; end the path in /** "
             "for all that is below",
             rule->text.data);
    while (path.length) {
        struct slice segment = next_segment(&path);
        if (is_in_capitals(segment)) {
            warn(review, rule->position,
                 "\"%s\" matches %.*s as plain text; write * for any value, or lower case for "
                 "that very word",
                 rule->text.data, SLICE_PRINT(segment));
            return;
        }
    }
}

/* Like /v1, /api/v1beta or /api/. */
static bool is_like_base_path(struct slice path)
{
    if (slice_is(path, "/*") || slice_ends_with(path, SLICE("/")))
        return true;
    struct slice last = {0};
    while (path.length)
        last = next_segment(&path);
    return slice_is(last, "api") || (last.length > 1 && last.data[0] == 'v' &&
                                     ascii_is_digit(last.data[1]) && !slice_has(last, '*'));
}

static void review_allowed_path(struct review *review, const struct rule *rule)
{
    SCOPED(buffer_free) struct buffer wider = {0};
    if (is_like_base_path(written_path(rule)) && suggestion_write_below(rule, &wider))
        warn(review, rule->position,
             "\"%s\" allows nothing deeper; if it is a base URL, write \"%s\", and otherwise name "
             "its methods",
             rule->text.data, buffer_string(&wider));
}

static void review_file(struct review *review, const struct secret *secret, const char *file)
{
    const char *name = secret->name.data;
    /* The path is not quoted, in case it is the key itself. */
    struct stat status;
    if (stat(file, &status) != 0)
        warn(review, secret->position, "the file of %s cannot be found (%s); make it before a run",
             name, strerror(errno));
    else if (S_ISDIR(status.st_mode))
        warn(review, secret->position, "the file of %s is a folder; name the file in it", name);
    else if (status.st_mode & S_IROTH)
        warn(review, secret->position, "others can read the file of %s; chmod 600 it", name);
}

static void review_secret(struct review *review, const struct secret *secret)
{
    const char *name = secret->name.data;
    if (secret->wildcard)
        warn(review, secret->position,
             "%s has wildcard: true, so whoever runs a matching host gets it; name each host",
             name);
    size_t index = (size_t)(secret - review->policy->secrets);
    if (!secret->exclusive && !upstream_proxy_is_login(review->policy->upstream_proxy, index))
        warn(review, secret->position,
             "%s has exclusive: false, so the agent can upload to somebody else's account at its "
             "hosts; remove that unless they need cookies or other keys",
             name);

    const char *files[2];
    for (size_t i = secret_list_files(secret, files); i-- > 0;)
        review_file(review, secret, files[i]);
}

static bool share_a_way(const struct rule *a, const struct rule *b)
{
    return (a->any_scheme || b->any_scheme || a->scheme == b->scheme) &&
           (!a->port || !b->port || a->port == b->port);
}

/* An upgrade is a GET too. */
static bool share_a_method(method_set a, method_set b)
{
    return !a || !b || (a & b) || ((a | b) & METHOD_WEBSOCKET);
}

bool limit_may_apply(const struct policy *policy, const struct limit *limit)
{
    const struct rule *own = &limit->rule;
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        if (rule->effect != EFFECT_DENY && share_a_way(own, rule) &&
            share_a_method(own->methods, rule->methods) &&
            host_patterns_overlap(&own->host, &rule->host))
            return true;
    }
    return false;
}

static void review_limit(struct review *review, const struct limit *limit)
{
    review_refused_path(review, &limit->rule);
    if (!limit_may_apply(review->policy, limit))
        warn(review, limit->rule.position,
             "the limit on \"%s\" counts nothing, as no rule allows what it matches; check its "
             "spelling, or add a rule to allow",
             limit->rule.text.data);
}

size_t policy_warn(const struct policy *policy, warning_handler *handler, void *context)
{
    struct review review = {.policy = policy, .handler = handler, .context = context};
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        if (rule->effect == EFFECT_ALLOW)
            review_allowing_rule(&review, rule);
        else if (rule->effect == EFFECT_ASK)
            review_asking_rule(&review, rule);
        if (rule->effect != EFFECT_DENY && names_host_port(policy, rule))
            warn(&review, rule->position, "\"%s\" " HOST_PORT_WARNING, rule->text.data);
        if (rule->effect == EFFECT_ALLOW)
            review_allowed_path(&review, rule);
        else
            review_refused_path(&review, rule);
    }
    for (size_t i = 0; i < policy->secret_count; i++)
        review_secret(&review, &policy->secrets[i]);
    for (size_t i = 0; policy->limits && i < policy->limits->count; i++)
        review_limit(&review, &policy->limits->items[i]);
    for (const struct private_range *any = policy->index->any.private_ranges; any; any = any->next)
        warn(&review, any->position,
             "any allowed name may lead into this private range; name the hosts that are there");
    return review.count;
}

void policy_list_closed_loopback(const struct policy *policy, struct words *notes)
{
    for (const struct rule *rule = policy->index->first_written; rule; rule = rule->next_written) {
        struct destination host;
        struct address addresses[2];
        size_t count = rule->effect != EFFECT_DENY && rule->port && find_destination(rule, &host)
                           ? loopback_addresses(&host, addresses)
                           : 0;
        bool is_closed = count > 0 && !upstream_proxy_carries(policy, &host);
        for (size_t i = 0; i < count; i++)
            is_closed &= !policy_permits_address(policy, &host, &addresses[i], false);
        if (is_closed)
            words_add_format(notes,
                             "\"%s\" in the policy %.*s has no effect under serve; to let clients "
                             "reach this machine's loopback, open it in upstream.private",
                             rule->text.data, SLICE_PRINT(policy->name));
    }
}
