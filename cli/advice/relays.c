#include "cli/advice/relays.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <libpsl.h>
#include <stdlib.h>

#include "policy/decision.h"
#include "policy/rule_index.h"
#include "policy/server_tool.h"

/* A label that stands for a name of the attacker's choosing. */
#define STRANGER "any-name"

/* A null-terminated list. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A service relays if the policy allows one of its sample requests. */
struct relay {
    const char *const *hosts; /* names, or shapes for fnmatch() */
    const char *const *requests;
    const char *how;
    const char *fix;
    bool is_model_api;
};

static const struct relay relays[] = {
    {WORDS("dns.google", "dns.google.com", "cloudflare-dns.com", "mozilla.cloudflare-dns.com",
           "security.cloudflare-dns.com", "family.cloudflare-dns.com", "one.one.one.one", "1.1.1.1",
           "1.0.0.1", "8.8.8.8", "8.8.4.4", "9.9.9.9", "[2606:4700:4700::1111]",
           "[2001:4860:4860::8888]", "dns.quad9.net", "dns.nextdns.io", "dns.adguard-dns.com",
           "doh.opendns.com", "dns.mullvad.net", "dns.alidns.com", "doh.*"),
     WORDS("GET /dns-query?dns=AAAB", "POST /dns-query", "GET /resolve?name=" STRANGER),
     "DNS over HTTPS passes any name, and the data in it, to that name's own server",
     .fix = "remove the rule, or deny that host"},
    /* By shape where possible, which also finds mirrors and private registries. */
    {WORDS("registry.*", "registry-*", "npm.*", "*.npm*", "upload.pypi.org", "test.pypi.org",
           "crates.io", "rubygems.org", "www.nuget.org", "ghcr.io", "quay.io", "gcr.io",
           "registry-1.docker.io", "*.pkg.github.com"),
     WORDS("PUT /" STRANGER, "PUT /@" STRANGER "%2fpackage", "POST /legacy/",
           "PUT /api/v1/crates/new", "POST /api/v1/gems", "PUT /api/v2/package",
           "POST /v2/" STRANGER "/image/blobs/uploads/"),
     "a package registry publishes what is uploaded, to any account whose token the agent is given",
     .fix = "write GET,HEAD before the host, and allow other methods only on the paths that need "
            "them"},
    {WORDS("proxy.golang.org", "sum.golang.org", "goproxy.io", "goproxy.cn", "goproxy.*"),
     WORDS("GET /" STRANGER ".example/module/@v/list", "GET /lookup/" STRANGER ".example/m@v1.0.0"),
     "a Go module proxy fetches from whichever host the path names",
     .fix = "allow only the paths of the modules in use, such as /golang.org/x/**"},
    {WORDS("jitpack.io", "esm.sh", "cdn.jsdelivr.net"),
     WORDS("GET /com/github/" STRANGER "/project/1/project-1.pom", "GET /gh/" STRANGER "/project"),
     "a package proxy fetches whichever repository the path names",
     .fix = "allow only the paths of the packages in use"},
    {WORDS("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com",
           "*.api.openai.com", "*.openai.azure.com", "*.services.ai.azure.com", "chatgpt.com",
           "cloudcode-pa.googleapis.com", "aiplatform.googleapis.com",
           "*-aiplatform.googleapis.com", "openrouter.ai", "api.mistral.ai", "api.x.ai",
           "api.groq.com"),
     WORDS("POST /v1/messages", "POST /v1/messages/batches", "POST /v1/responses",
           "POST /v1/chat/completions", "POST /api/v1/chat/completions",
           "POST /openai/v1/chat/completions", "POST /v1beta/models/any:generateContent",
           "POST /openai/v1/responses", "POST /backend-api/codex/responses",
           "POST /v1internal:generateContent"),
     "a model API fetches URLs that a request's body names (images, web tools, MCP servers)",
     "write a rule that is no tunnel, and list the host under server_tools with no tool that "
     "fetches",
     .is_model_api = true},
    {WORDS("raw.githubusercontent.com", "gist.githubusercontent.com", "gist.github.com",
           "storage.googleapis.com", "s3.amazonaws.com", "s3.*.amazonaws.com", "script.google.com",
           "docs.google.com", "pastebin.com", "webhook.site", "hooks.slack.com"),
     WORDS("GET /" STRANGER "/a/b/c", "PUT /" STRANGER "/a", "POST /" STRANGER,
           "GET /macros/s/" STRANGER "/exec", "POST /forms/d/e/" STRANGER "/formResponse",
           "POST /services/" STRANGER "/a/b"),
     "a user-content host lets strangers supply what the agent reads, or collect what it sends",
     .fix = "allow only your own paths, such as /OWNER/**"},
};

/*
 * Domains that hand out names to anyone. The Public Suffix List can say whether a name is one, but
 * not whether one lies below a name, and it lacks some.
 */
static const char *const tenant_domains[] = {
    "s3.amazonaws.com",
    "blob.core.windows.net",
    "r2.cloudflarestorage.com",
    "googleusercontent.com",
    "cloudfunctions.net",
    "a.run.app",
    "app.github.dev",
    "digitaloceanspaces.com",
    "ngrok.io",
    "ngrok.app",
    "ngrok-free.app",
    "trycloudflare.com",
    "hf.space",
    "m.pipedream.net",
    "sharepoint.com",
    "atlassian.net",
    "nip.io",
    "sslip.io",
};

static bool is_below(const char *name, struct slice domain)
{
    struct slice whole = slice_of(name);
    return whole.length > domain.length && slice_ends_with(whole, domain) &&
           name[whole.length - domain.length - 1] == '.';
}

static bool destination_under(const struct rule *rule, const char *host,
                              struct destination *destination)
{
    if (destination_parse(rule->scheme, slice_of(host), destination) != REFUSAL_NONE)
        return false;
    destination->port = rule->port;
    return true;
}

/* Of several rules that allow a request, only the one that decides is blamed. */
static bool rule_allows(const struct policy *policy, const struct rule *rule, const char *host,
                        const char *sample)
{
    struct destination destination;
    struct request request = {.destination = &destination};
    slice_cut(slice_of(sample), ' ', &request.method, &request.target);
    if (!destination_under(rule, host, &destination))
        return false;
    struct decision decision = policy_decide(policy, &request);
    return decision.refusal == REFUSAL_NONE && slice_equal(decision.rule, rule->text);
}

/* Whether keyhole reads the host's requests, and refuses those that would have it fetch. */
static bool is_kept_from_fetching(const struct policy *policy, const struct rule *rule,
                                  const char *host)
{
    struct destination destination;
    struct request request = {&destination, SLICE("POST"), .target = SLICE("/")};
    return destination_under(rule, host, &destination) && !scheme_is_tunnel(rule->scheme) &&
           model_api_of(policy, &destination) && !server_tools_may_fetch(policy, &request);
}

/* LABEL.DOMAIN, for the caller to free, if that has the shape. Otherwise null. */
static char *host_with_shape(struct slice label, const char *domain, const char *shape)
{
    char *host = format_string("%.*s.%s", SLICE_PRINT(label), domain);
    if (fnmatch(shape, host, 0) == 0)
        return host;
    free(host);
    return NULL;
}

/* A host that both the rule and the shape cover, for the caller to free. Null if none is known. */
static char *common_host(const struct rule *rule, const struct relay *service, const char *shape)
{
    const char *name = rule->host.name.data;
    if (rule->host.kind == HOST_EXACT)
        return strcmp(shape, name) == 0 || (shape[0] != '[' && fnmatch(shape, name, 0) == 0)
                   ? copy_string(name)
                   : NULL;
    if (shape[0] == '*' && service->is_model_api)
        return is_below(shape, rule->host.name) ? format_string(STRANGER "%s", shape + 1) : NULL;
    if (shape[0] == '*') {
        /* The other shapes that start with a star are all of registries. */
        if (is_below(shape, rule->host.name))
            return format_string("npm%s", shape + 1);
        return host_with_shape(SLICE("registry"), name, shape);
    }
    if (is_below(shape, rule->host.name))
        return copy_string(shape);

    /* A star in the middle stands for a region, which the rule may name. */
    const char *region = strstr(shape, ".*.");
    return region ? host_with_shape(slice_bytes(shape, (size_t)(region - shape)), name, shape)
                  : NULL;
}

/* A warning for the caller to free, or null. */
static char *review_service(const struct policy *policy, const struct rule *rule,
                            const struct relay *service)
{
    for (const char *const *shape = service->hosts; *shape; shape++) {
        SCOPED_STRING host = common_host(rule, service, *shape);
        if (host && service->is_model_api && is_kept_from_fetching(policy, rule, host))
            continue;
        for (const char *const *sample = service->requests; host && *sample; sample++) {
            if (rule_allows(policy, rule, host, *sample))
                return format_string("can relay through %s: %s; %s", host, service->how,
                                     service->fix);
        }
    }
    return NULL;
}

static struct {
    const psl_ctx_t *list;
    __typeof__(psl_is_public_suffix) *contains;
} suffixes;

/* Loaded on first use, so that the other commands start without it and the two that it needs. */
static bool load_suffixes(void)
{
    void *library = suffixes.list ? NULL : dlopen("libpsl.so.5", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        __typeof__(psl_latest) *latest = dlsym(library, "psl_latest");
        suffixes.contains = dlsym(library, "psl_is_public_suffix");
        if (latest && suffixes.contains)
            suffixes.list = latest(NULL);
    }
    return suffixes.list != NULL;
}

/* A stranger's server answers on any path, so only a deny rule for the whole host shuts it out. */
static bool strangers_are_denied(const struct policy *policy, const struct rule *rule,
                                 const char *domain)
{
    struct destination destination;
    SCOPED_STRING host = format_string(STRANGER ".%s", domain);
    if (!destination_under(rule, host, &destination))
        return false;

    struct host_entries entries;
    rule_index_find(policy->index, &destination, &entries);
    struct rule_cursor cursor = {.entries = &entries};
    for (const struct rule *other; (other = rule_cursor_next(&cursor));) {
        if (other->effect == EFFECT_DENY && !rule_is_narrowed(other) &&
            rule_covers(other, &destination))
            return true;
    }
    return false;
}

/* A domain under a wildcard rule in which a stranger can have a name, or null. */
static const char *open_domain(const struct policy *policy, const struct rule *rule)
{
    const char *name = rule->host.name.data;
    if (load_suffixes() && suffixes.contains(suffixes.list, name) &&
        !strangers_are_denied(policy, rule, name))
        return name;
    for (size_t i = 0; i < COUNT_OF(tenant_domains); i++) {
        const char *domain = tenant_domains[i];
        if ((strcmp(domain, name) == 0 || is_below(domain, rule->host.name)) &&
            !strangers_are_denied(policy, rule, domain))
            return domain;
    }
    return NULL;
}

static char *review_wildcard(const struct policy *policy, const struct rule *rule)
{
    const char *domain = open_domain(policy, rule);
    if (domain)
        return format_string("can relay to a stranger: anyone can get a name under %s and read "
                             "what is sent there; name the hosts that the agent needs",
                             domain);
    if (!load_suffixes())
        return copy_string("was not checked against the Public Suffix List; install libpsl");
    return NULL;
}

void relays_find(const struct policy *policy, const struct rule *rule, relay_handler *handler,
                 void *context)
{
    char *texts[1 + COUNT_OF(relays)] = {0};
    if (rule->host.kind == HOST_BELOW)
        texts[0] = review_wildcard(policy, rule);
    for (size_t i = 0; i < COUNT_OF(relays); i++)
        texts[1 + i] = review_service(policy, rule, &relays[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i])
            handler(context, rule, texts[i]);
        free(texts[i]);
    }
}
