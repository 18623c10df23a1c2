#include "tests/unit/support/fixture.h"

struct policy_source source_of(const char *text)
{
    return (struct policy_source){
        .name = SLICE("p"),
        .file = SLICE("p.yaml"),
        .text = slice_of(text),
        .folder = SLICE("/etc/keyhole"),
        .home = SLICE("/home/user"),
    };
}

struct policy *policy_of(const char *text)
{
    struct policy_source source = source_of(text);
    struct error error;
    struct policy *policy = policy_parse(&source, &error);
    if (!policy)
        fail_msg("%s in: %s", error.message, text);
    REQUIRE(policy);
    return policy;
}

struct request request_of(const char *method, const char *text, struct url *url)
{
    /* The target bypasses url_parse(), as one in origin form does. */
    const char *target = strchr(strstr(text, "://") + 3, '/');
    assert_int_equal(url_parse(slice_bytes(text, (size_t)(target - text)), url), REFUSAL_NONE);
    return (struct request){
        .destination = &url->destination, .method = slice_of(method), .target = slice_of(target)};
}

struct decision decide(const struct policy *policy, const char *method, const char *text)
{
    struct url url;
    struct request request = request_of(method, text, &url);
    return policy_decide(policy, &request);
}

size_t random_below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}
