#include "config/layers.h"

#include "config/section.h"
#include "policy/capture.h"
#include "policy/git_request.h"
#include "policy/ssh_rules.h"

/* The keys that do not add up. */
static const struct single {
    const char *section; /* null at the top */
    const char *key;
    bool steers_secrets; /* it has a say in who receives a request */
} singles[] = {
    {NULL, "ask_timeout", false},   {NULL, "unknown", false},
    {"timeouts", "connect", false}, {"timeouts", "head", false},
    {"timeouts", "reply", false},   {"timeouts", "idle", false},
    {"sandbox", "memory", false},   {"sandbox", "processes", false},
    {"sandbox", "cpus", false},     {"upstream", "ca_file", true},
    {"upstream", "dns", true},      {"upstream", "proxy", true},
    {"upstream", "direct", true},   {"upstream", "proxy_login", false},
};

/* Takes null. */
static const struct node *find(const struct node *map, const char *key)
{
    const struct node *value = map && map->kind == NODE_MAP ? map->first : NULL;
    while (value && !slice_is(value->key->text, key))
        value = value->next;
    return value;
}

static const struct node *find_single(const struct node *root, const struct single *single)
{
    return find(single->section ? find(root, single->section) : root, single->key);
}

static bool may_have_secrets(const struct node *root)
{
    return find(root, "secrets") || find(root, "presets") ||
           find(find(root, "upstream"), "proxy_login");
}

/* The same relative path names another file in another folder. */
static bool say_the_same(const struct node *a, const struct node *b)
{
    return a->kind == NODE_TEXT && b->kind == NODE_TEXT && slice_equal(a->text, b->text) &&
           !slice_is(a->key->text, "ca_file");
}

/* Whether two patterns match the same file is known only in a working folder. */
static bool check_reveal(const struct node *earlier, const struct node *later, struct error *error)
{
    const struct node *hide = find(find(earlier, "sandbox"), "hide");
    const struct node *reveal = find(find(later, "sandbox"), "reveal");
    return !hide || !reveal || !node_text_count(hide) || !node_text_count(reveal) ||
           error_at(error, reveal->key->position,
                    "\"reveal\" could undo the \"hide\" at %s:%u; put it in that file, or use "
                    "--reveal",
                    hide->position.file, hide->key->position.line);
}

bool layers_check_keys(const struct node *earlier, const struct node *later, struct error *error)
{
    for (const struct single *single = singles; single < singles + COUNT_OF(singles); single++) {
        const struct node *first = find_single(earlier, single);
        const struct node *second = find_single(later, single);
        if (!second || (first && say_the_same(first, second)))
            continue;
        if (first)
            return error_at(error, second->key->position,
                            "\"%s\" is already set at %s:%u; keep it in one file", single->key,
                            first->position.file, first->key->position.line);
        if (single->steers_secrets && may_have_secrets(earlier))
            return error_at(error, second->key->position,
                            "upstream.%s could redirect the secrets of %s; set it there, or in a "
                            "file that is named before it",
                            single->key, earlier->position.file);
    }
    return check_reveal(earlier, later, error);
}

static bool is_same_secret(const struct secret *a, const struct secret *b)
{
    /* A key in an ssh-agent has two names, so any two there may be one. */
    return slice_equal(a->name, b->name) || (a->agent_key && b->agent_key) ||
           (a->store_name.length && slice_equal(a->store_name, b->store_name)) ||
           (a->file && b->file && strcmp(a->file, b->file) == 0);
}

static bool is_used_alike(const struct secret *a, const struct secret *b)
{
    bool same = a->place_count == b->place_count && (b->exclusive || !a->exclusive);
    for (size_t i = 0; same && i < a->place_count; i++)
        same = a->places[i].kind == b->places[i].kind &&
               a->places[i].segment == b->places[i].segment &&
               slice_equal(a->places[i].name, b->places[i].name);
    return same;
}

/* A secret with no rules yet waits for a preset, which a later file may name. */
static const char *find_new_rule(const struct policy *before, size_t was,
                                 const struct policy *after, size_t is)
{
    SCOPED(table_free) struct table known = {0};
    bool has_rules = false;
    const struct rule *rule = before->index->first_written;
    for (; rule; rule = rule->next_written) {
        if (rule->secret >> was & 1 && !table_get(&known, rule->text)) {
            table_put(&known, rule->text, (void *)rule);
            has_rules = true;
        }
    }
    has_rules |= before->secrets[was].protocol != SESSION_NONE;
    for (const struct session_target *each = after->targets; each; each = each->next) {
        if (each->secret == is && !policy_has_target(before, each, before->secrets[was].name))
            return each->text.data;
    }
    rule = has_rules ? after->index->first_written : NULL;
    while (rule && (!(rule->secret >> is & 1) || table_get(&known, rule->text)))
        rule = rule->next_written;
    return rule ? rule->text.data : NULL;
}

/* Whether an earlier file already had this one, as a second use of the same source. */
static bool has_name(const struct policy *policy, struct slice name)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (slice_equal(policy->secrets[i].name, name))
            return true;
    }
    return false;
}

static bool check_secret(const struct policy *before, size_t was, const struct policy *after,
                         const char *file, struct error *error)
{
    const struct secret *first = &before->secrets[was];
    for (size_t i = 0; i < after->secret_count; i++) {
        const struct secret *second = &after->secrets[i];
        if (!is_same_secret(first, second) ||
            (!slice_equal(first->name, second->name) && has_name(before, second->name)))
            continue;
        const char *rule = find_new_rule(before, was, after, i);
        if (rule)
            return error_set(error,
                             "%s: this file would let the secret %s, from %s, also go to \"%s\"; "
                             "a later file cannot widen a secret, so change the earlier one",
                             file, first->name.data, first->position.file, rule);
        if (!is_used_alike(first, second))
            return error_at(error, second->position,
                            "a later file cannot change \"in\" or \"exclusive\" of the secret %s, "
                            "from %s",
                            first->name.data, first->position.file);
    }
    return true;
}

static bool has_capture(const struct policy *policy, const struct capture *capture)
{
    const struct capture *same = capture_find(policy, capture->key);
    return same && same->position.line == capture->position.line &&
           strcmp(same->position.file, capture->position.file) == 0;
}

/* A capture says where the credentials that a secret gets may go, and in which places. */
static bool check_captures(const struct policy *before, const struct policy *after,
                           struct error *error)
{
    for (size_t i = 0; i < after->capture_count; i++) {
        const struct capture *capture = after->captures[i];
        if (!capture_is_users(capture) || has_capture(before, capture))
            continue;
        for (const struct rule *rule = capture->from.first_written; rule;
             rule = rule->next_written) {
            const struct rule *bound = policy_find_binding(before, &rule->host);
            if (bound)
                return error_at(error, rule->position,
                                "a later file cannot capture from a host that has a secret in %s; "
                                "put the capture there",
                                bound->position.file);
        }
    }
    return true;
}

/* A key has no paths in its "to", so only the host's other rules keep it from a repository. */
static bool widens_git(const struct policy *before, const struct policy *after,
                       const struct destination *server)
{
    struct destination web = git_web_destination(server);
    struct request push = {server, .target = SLICE("/any/repository/git-receive-pack")};
    return ssh_git_needs_entry(before, &push, true) &&
           (!ssh_git_needs_entry(after, &push, true) ||
            services_count(before, PROTOCOL_GIT, &web) !=
                services_count(after, PROTOCOL_GIT, &web));
}

/* An entry under ssh says what a key may do, and which servers are taken for its host. */
static bool check_ssh_entries(const struct policy *before, const struct policy *after,
                              const char *file, struct error *error)
{
    for (const struct session_target *each = before->targets; each; each = each->next) {
        if (each->protocol == SESSION_SSH &&
            (services_count(before, PROTOCOL_SSH, &each->destination) !=
                 services_count(after, PROTOCOL_SSH, &each->destination) ||
             widens_git(before, after, &each->destination)))
            return error_set(error,
                             "%s: this file has rules on SSH or git for the host of the secret %s; "
                             "a later file cannot widen a secret, so change the earlier one",
                             file, before->secrets[each->secret].name.data);
    }
    return true;
}

bool layers_check_secrets(const struct policy *before, const struct policy *after, const char *file,
                          struct error *error)
{
    for (size_t i = 0; i < before->secret_count; i++) {
        if (!check_secret(before, i, after, file, error))
            return false;
    }
    return check_captures(before, after, error) && check_ssh_entries(before, after, file, error);
}
