/*
 * Each code_ function lists a type's members once, and serves both directions: it writes them if
 * the codec has an output, and otherwise reads them. Writing changes nothing in the policy. Indexes
 * are not sent; the reader builds them again.
 */
#include "ipc/policy_file.h"

#include "lib/base/file.h"
#include "lib/base/reader.h"
#include "policy/capture.h"
#include "policy/github.h"
#include "policy/graphql_policy.h"
#include "policy/limit.h"
#include "policy/operation.h"
#include "policy/session_target.h"
#include "policy/token_recipe.h"
#include "policy/upstream_proxy.h"

struct codec {
    struct buffer *output; /* null when reading */
    struct reader input;
    struct arena *arena; /* for what is read */
};

/* A number, an enum, a bool or an array of those, in this machine's byte order. */
#define CODE_VALUE(codec, value) code_bytes(codec, &(value), sizeof(value))

/* When reading, points `items` at room for `count` of them. */
#define MAKE_ROOM(codec, items, count)                                                             \
    ((codec)->output ? NULL : ((items) = arena_array((codec)->arena, count, sizeof *(items))))

#define CODE_ARRAY(codec, items, count, code_item)                                                 \
    do {                                                                                           \
        CODE_VALUE(codec, count);                                                                  \
        MAKE_ROOM(codec, items, count);                                                            \
        for (size_t i = 0; i < (count); i++)                                                       \
            code_item(codec, (void *)&(items)[i]);                                                 \
    } while (0)

/* Whether the pointer has a target, which the caller then codes. */
#define CODE_POINTER(codec, pointer)                                                               \
    (code_flag(codec, (pointer) != NULL) && (MAKE_ROOM(codec, pointer, 1), true))

static void code_bytes(struct codec *codec, void *bytes, size_t size)
{
    if (codec->output) {
        buffer_append(codec->output, slice_bytes(bytes, size));
        return;
    }
    REQUIRE(size <= codec->input.rest.length);
    memcpy(bytes, reader_bytes(&codec->input, size).data, size);
}

/* Gives what the writer passed. */
static bool code_flag(struct codec *codec, bool flag)
{
    CODE_VALUE(codec, flag);
    return flag;
}

/* What is read is also a C string. */
static void code_slice(struct codec *codec, struct slice *slice)
{
    if (codec->output)
        buffer_put_string(codec->output, *slice);
    else
        *slice = arena_copy(codec->arena, reader_string(&codec->input));
}

/* The string may be null. */
static void code_string(struct codec *codec, const char **string)
{
    struct slice text = slice_of(*string);
    if (!code_flag(codec, *string != NULL))
        return;
    code_slice(codec, &text);
    if (!codec->output)
        *string = text.data;
}

/* A list that a null ends. */
static void code_strings(struct codec *codec, const char *const **strings)
{
    size_t count = 1;
    while (codec->output && (*strings)[count - 1])
        count++;
    CODE_ARRAY(codec, *strings, count, code_string);
}

static void code_port(struct codec *codec, uint16_t *port)
{
    CODE_VALUE(codec, *port);
}

static void code_address(struct codec *codec, struct address *address)
{
    CODE_VALUE(codec, address->family);
    CODE_VALUE(codec, address->bytes);
}

static void code_endpoint(struct codec *codec, struct endpoint *endpoint)
{
    code_address(codec, &endpoint->address);
    CODE_VALUE(codec, endpoint->port);
}

static void code_host(struct codec *codec, struct host_pattern *host)
{
    CODE_VALUE(codec, host->kind);
    code_slice(codec, &host->name);
}

static void code_path(struct codec *codec, struct path_pattern *path)
{
    CODE_VALUE(codec, path->oddities);
    MAKE_ROOM(codec, path->readings, path->oddities + 1);
    unsigned reading = 0;
    do
        code_slice(codec, (struct slice *)&path->readings[reading]);
    while (reading_next(&reading, path->oddities));
}

static void code_rule(struct codec *codec, struct rule *rule)
{
    CODE_VALUE(codec, rule->effect);
    CODE_VALUE(codec, rule->methods);
    CODE_VALUE(codec, rule->any_scheme);
    CODE_VALUE(codec, rule->scheme);
    code_host(codec, &rule->host);
    CODE_VALUE(codec, rule->port);
    if (code_flag(codec, rule_has_path(rule)))
        code_path(codec, &rule->path);
    code_slice(codec, &rule->query.name);
    code_slice(codec, &rule->query.value);
    code_slice(codec, &rule->text);
    CODE_VALUE(codec, rule->secret);
    CODE_VALUE(codec, rule->ignores_case);
}

static void code_index(struct codec *codec, struct rule_index *index)
{
    for (struct rule *rule = (struct rule *)index->first_written; CODE_POINTER(codec, rule);
         rule = (struct rule *)rule->next_written) {
        code_rule(codec, rule);
        if (!codec->output) {
            rule_index_add(index, codec->arena, rule);
            rule_bind(rule, rule->secret);
        }
    }
    for (struct private_range *opened = (struct private_range *)index->private_ranges;
         CODE_POINTER(codec, opened); opened = (struct private_range *)opened->next_in_index) {
        code_host(codec, &opened->host);
        code_address(codec, &opened->range.first);
        CODE_VALUE(codec, opened->range.prefix_length);
        if (!codec->output)
            rule_index_add_range(index, codec->arena, opened);
    }
    CODE_ARRAY(codec, index->tcp_hosts, index->tcp_host_count, code_slice);
}

static void code_permission(struct codec *codec, struct token_permission *permission)
{
    code_slice(codec, &permission->name);
    code_slice(codec, &permission->level);
}

static void code_recipe(struct codec *codec, struct token_recipe *recipe)
{
    CODE_VALUE(codec, recipe->grant);
    code_slice(codec, &recipe->url);
    code_slice(codec, &recipe->client);
    code_slice(codec, &recipe->scopes);
    code_slice(codec, &recipe->audience);
    CODE_ARRAY(codec, recipe->resources, recipe->resource_count, code_slice);
    code_slice(codec, &recipe->subject);
    CODE_VALUE(codec, recipe->secret_in_body);
    CODE_ARRAY(codec, recipe->repositories, recipe->repository_count, code_slice);
    CODE_ARRAY(codec, recipe->permissions, recipe->permission_count, code_permission);
}

static void code_aws_scope(struct codec *codec, struct aws_scope *scope)
{
    code_strings(codec, &scope->services);
    code_strings(codec, &scope->regions);
}

static void code_place(struct codec *codec, struct place *place)
{
    CODE_VALUE(codec, place->kind);
    code_slice(codec, &place->name);
    CODE_VALUE(codec, place->segment);
}

static void code_secret(struct codec *codec, struct secret *secret)
{
    code_slice(codec, &secret->name);
    code_slice(codec, &secret->placeholder);
    CODE_VALUE(codec, secret->source);
    code_slice(codec, &secret->store_name);
    code_string(codec, &secret->file);
    CODE_VALUE(codec, secret->ttl);
    if (CODE_POINTER(codec, secret->token))
        code_recipe(codec, (struct token_recipe *)secret->token);
    code_slice(codec, &secret->extra_store_name);
    code_string(codec, &secret->extra_file);
    if (CODE_POINTER(codec, secret->aws))
        code_aws_scope(codec, (struct aws_scope *)secret->aws);
    CODE_ARRAY(codec, secret->places, secret->place_count, code_place);
    CODE_ARRAY(codec, secret->users, secret->user_count, code_slice);
    CODE_VALUE(codec, secret->protocol);
    CODE_VALUE(codec, secret->exclusive);
    CODE_VALUE(codec, secret->has_own_rules);
}

static void code_places(struct codec *codec, struct places *places)
{
    CODE_ARRAY(codec, places->items, places->count, code_place);
}

static void code_capture(struct codec *codec, struct capture *capture)
{
    code_slice(codec, &capture->name);
    code_slice(codec, &capture->key);
    CODE_VALUE(codec, capture->number);
    CODE_VALUE(codec, capture->is_built_in);
    code_index(codec, &capture->from);
    CODE_VALUE(codec, capture->methods);
    code_slice(codec, &capture->mark);
    for (size_t part = 0; part < CAPTURE_PART_COUNT; part++)
        code_places(codec, &capture->parts[part]);
    code_slice(codec, &capture->service);
    CODE_VALUE(codec, capture->is_aws);
    CODE_VALUE(codec, capture->is_login);
    CODE_VALUE(codec, capture->keeps_range);
    code_index(codec, &capture->to);
    code_places(codec, &capture->in);
    code_places(codec, &capture->back_in);
    CODE_VALUE(codec, capture->exclusive);
}

/* A built-in capture is the same in every policy, so a process decodes it once and keeps it. */
static const struct capture *read_built_in(size_t number, struct slice encoded)
{
    static struct arena arena;
    static struct capture *known[CAPTURE_LIMIT];
    REQUIRE(number < CAPTURE_LIMIT);
    if (!known[number]) {
        known[number] = arena_array(&arena, 1, sizeof *known[number]);
        struct codec codec = {.input = reader_of(encoded), &arena};
        code_capture(&codec, known[number]);
        REQUIRE(reader_done(&codec.input));
    }
    return known[number];
}

static void code_captures(struct codec *codec, struct policy *policy)
{
    CODE_VALUE(codec, policy->capture_count);
    if (!codec->output)
        policy->captures = arena_array(codec->arena, policy->capture_count, sizeof(void *));
    for (size_t i = 0; i < policy->capture_count; i++) {
        struct capture *capture = (struct capture *)policy->captures[i];
        if (!code_flag(codec, codec->output && capture->is_built_in)) {
            MAKE_ROOM(codec, policy->captures[i], 1);
            code_capture(codec, (struct capture *)policy->captures[i]);
        } else if (codec->output) {
            size_t begun = buffer_begin_string(codec->output);
            code_capture(codec, capture);
            buffer_end_string(codec->output, begun);
        } else {
            policy->captures[i] = read_built_in(i, reader_string(&codec->input));
        }
    }
}

static void code_destination(struct codec *codec, struct destination *destination)
{
    CODE_VALUE(codec, destination->scheme);
    CODE_VALUE(codec, destination->port);
    CODE_VALUE(codec, destination->port_was_written);
    code_address(codec, &destination->address);
    CODE_VALUE(codec, destination->host_length);
    code_bytes(codec, destination->host, destination->host_length);
}

static void code_target(struct codec *codec, struct session_target *target)
{
    CODE_VALUE(codec, target->protocol);
    code_destination(codec, &target->destination);
    code_slice(codec, &target->user);
    code_slice(codec, &target->database);
    code_slice(codec, &target->text);
    CODE_VALUE(codec, target->secret);
}

static void code_upstream_proxy(struct codec *codec, struct upstream_proxy *upstream)
{
    code_destination(codec, &upstream->proxy);
    CODE_ARRAY(codec, upstream->direct, upstream->direct_count, code_host);
    if (CODE_POINTER(codec, upstream->login))
        code_secret(codec, upstream->login);
    CODE_VALUE(codec, upstream->login_index);
    CODE_VALUE(codec, upstream->is_service);
}

static void code_mutations(struct codec *codec, struct mutation_list *list)
{
    code_slice(codec, &list->host);
    CODE_ARRAY(codec, list->names, list->count, code_slice);
}

static void code_graphql(struct codec *codec, struct graphql_policy *graphql)
{
    code_index(codec, &graphql->endpoints);
    CODE_ARRAY(codec, graphql->mutations, graphql->host_count, code_mutations);
}

static void code_github(struct codec *codec, struct github_policy *github)
{
    CODE_ARRAY(codec, github->repositories, github->repository_count, code_slice);
    code_slice(codec, &github->placeholder);
    CODE_VALUE(codec, github->permits_mutations);
    CODE_VALUE(codec, github->takes_push_flag);
    code_slice(codec, &github->origin);
    code_slice(codec, &github->checkout);
}

static void code_service(struct codec *codec, struct service *service)
{
    CODE_VALUE(codec, service->protocol);
    code_slice(codec, &service->text);
    code_index(codec, &service->broad);
    code_index(codec, &service->strict);
    for (struct operation_rule **rule = &service->rules; CODE_POINTER(codec, *rule);
         rule = &(*rule)->next) {
        CODE_VALUE(codec, (*rule)->kind);
        CODE_VALUE(codec, (*rule)->effect);
        CODE_VALUE(codec, (*rule)->needs_own);
        code_slice(codec, &(*rule)->pattern);
        code_slice(codec, &(*rule)->text);
    }
}

static void code_limits(struct codec *codec, struct policy *policy)
{
    const struct limits *written = policy->limits; /* null when reading */
    size_t count = written ? written->count : 0;
    CODE_VALUE(codec, count);
    for (size_t i = 0; i < count; i++) {
        struct limit limit = written ? written->items[i] : (struct limit){0};
        code_rule(codec, &limit.rule);
        CODE_VALUE(codec, limit.amounts);
        CODE_VALUE(codec, limit.period);
        if (!codec->output)
            policy_add_limit(policy, &limit);
    }
}

static void code_policy(struct codec *codec, struct policy *policy)
{
    codec->arena = &policy->arena;
    code_slice(codec, &policy->name);
    CODE_VALUE(codec, policy->is_learning);
    CODE_VALUE(codec, policy->has_host_ports);
    CODE_VALUE(codec, policy->asks_unknown);
    code_index(codec, policy->index);
    CODE_ARRAY(codec, policy->ports, policy->port_count, code_port);
    CODE_ARRAY(codec, policy->secrets, policy->secret_count, code_secret);
    CODE_ARRAY(codec, policy->dns, policy->dns_count, code_endpoint);
    code_bytes(codec, &policy->timeouts, sizeof policy->timeouts); /* uint32_t members alone */
    if (CODE_POINTER(codec, policy->upstream_proxy))
        code_upstream_proxy(codec, policy->upstream_proxy);
    if (CODE_POINTER(codec, policy->graphql))
        code_graphql(codec, policy->graphql);
    if (CODE_POINTER(codec, policy->github))
        code_github(codec, policy->github);
    for (struct service **each = &policy->services; CODE_POINTER(codec, *each);
         each = &(*each)->next)
        code_service(codec, *each);
    code_captures(codec, policy);
    for (struct session_target **each = &policy->targets; CODE_POINTER(codec, *each);
         each = &(*each)->next)
        code_target(codec, *each);
    code_limits(codec, policy);
    code_slice(codec, &policy->client_settings);
    code_slice(codec, &policy->known_hosts);
    CODE_VALUE(codec, policy->source_digest);
}

static void code_file(struct codec *codec, struct policy *policy, struct slice *roots)
{
    code_policy(codec, policy);
    code_slice(codec, roots);
    for (; code_flag(codec, policy->wider != NULL); policy = policy->wider) {
        if (!codec->output)
            policy->wider = policy_new();
        code_policy(codec, policy->wider);
    }
}

void policy_file_write(const struct policy *policy, struct slice roots, struct buffer *output)
{
    code_file(&(struct codec){.output = output}, (struct policy *)policy, &roots);
}

struct policy *policy_file_read(int descriptor, struct error *error)
{
    struct buffer encoded = {0};
    struct policy *policy = NULL;
    if (descriptor_read_all(descriptor, BUFFER_LIMIT / 2, &encoded, error)) {
        struct codec codec = {.input = reader_of(buffer_slice(&encoded))};
        policy = policy_new();
        code_file(&codec, policy, &policy->roots);
        REQUIRE(reader_done(&codec.input));
    }
    buffer_free(&encoded);
    return policy;
}
