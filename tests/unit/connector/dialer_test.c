#include "connector/dialer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/policy.h"
#include "connector/resolver.h"
#include "lib/base/confine.h"
#include "lib/net/socket.h"
#include "tests/unit/connector/name_server.h"
#include "tests/unit/support/namespace.h"
#include "tests/unit/support/unit.h"

/*
 * Every address here exists, if at all, only in this test's namespace. On port 443, SILENT drops
 * each SYN, CLOSED refuses, and those in `listening` accept.
 */
#define OPEN "127.0.0.2"
#define CLOSED "127.0.0.3"
#define SILENT "127.0.0.4"
#define OWN "11.0.0.1"
#define UNROUTED "12.0.0.1"
#define LINK_LOCAL "169.254.7.7"

static const char *const listening[] = {OPEN, "[::1]:443", OWN, LINK_LOCAL};

static const struct zone_entry zone[] = {
    {"plain.open.test", OPEN, .ttl = 60},
    {"both.open.test", OPEN " ::1", .ttl = 60},
    {"brief.open.test", OPEN, .ttl = 1},
    {"zero.open.test", OPEN, .ttl = 0},
    {"negative.open.test", OPEN, .ttl = 0x80000001},
    {"alias.open.test", OPEN, .ttl = 60, .aliased = true, .alias_ttl = 60},
    {"zero-alias.open.test", OPEN, .ttl = 60, .aliased = true, .alias_ttl = 0},
    {"zero-target.open.test", OPEN, .ttl = 0, .aliased = true, .alias_ttl = 60},
    {"dangling.open.test", "", .aliased = true},
    {"truncated.open.test", OPEN, .ttl = 60, .truncated = true},
    {"garbled.open.test", OPEN, .garbled = true},
    {"failing.open.test", "", .fails = true},
    {"empty.open.test", "", .ttl = 60},
    {"closed.open.test", CLOSED " " LINK_LOCAL, .ttl = 60},
    {"closed-first.open.test", CLOSED " " OPEN, .ttl = 60},
    {"silent-first.open.test", SILENT " " OPEN, .ttl = 60},
    {"blocked-first.open.test", LINK_LOCAL " " OPEN, .ttl = 60},
    {"late.open.test", "2a00::dead " OPEN, .ttl = 60},
    {"silent.open.test", SILENT, .ttl = 60},
    {"many-silent.open.test", SILENT " 127.0.0.5 127.0.0.6 127.0.0.7 127.0.0.8 " OPEN, .ttl = 60},
    {"crowded.open.test",
     "127.0.1.1 127.0.1.2 127.0.1.3 127.0.1.4 127.0.1.5 127.0.1.6 127.0.1.7 127.0.1.8 " OPEN,
     .ttl = 60},
    {"link-local.open.test", LINK_LOCAL, .ttl = 60},
    {"own.open.test", OWN, .ttl = 60},
    {"own.test", OWN, .ttl = 60},
    {"loopback.test", OPEN " ::1", .ttl = 60},
    {"mapped.test", "::ffff:" OPEN, .ttl = 60},
    {"short.open.test", OPEN, .ttl = 60},
    {0},
};

#define PRIVATE "  private: {\"*.open.test\": [127.0.0.0/8, \"::1/128\", 11.0.0.0/24]}\n"

static struct loop *loop;
static struct policy *policy;
static struct host_network network;
static struct name_server server;

struct outcome {
    unsigned calls;
    struct connect_result result;
};

static void use_policy(const char *text)
{
    struct error error;
    if (policy)
        policy_free(policy);
    struct policy_source source = {
        .name = SLICE("test"), .file = SLICE("test"), .text = slice_of(text), .folder = SLICE("/")};
    policy = policy_parse(&source, &error);
    host_network_close(&network);
    if (!policy || !host_network_open(&network, loop, policy, &error))
        fatal("%s", error.message);
    policy->timeouts.connect = 60 * 1000;
}

static int set_up(void **state UNUSED)
{
    struct error error;
    loop = loop_new(&error);
    name_server_start(&server, loop, "127.0.0.1:5300", zone);
    use_policy("upstream:\n  dns: [\"127.0.0.1:5300\"]\n" PRIVATE);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    host_network_close(&network);
    policy_free(policy);
    policy = NULL;
    name_server_stop(&server);
    loop_free(loop);
    return 0;
}

static void record(void *context, const struct connect_result *result)
{
    struct outcome *outcome = context;
    outcome->calls++;
    outcome->result = *result;
    assert_true((result->refusal == REFUSAL_NONE) == (result->descriptor >= 0));
    assert_true(result->refusal == REFUSAL_NONE || result->detail.length);
}

static struct dial *start(const char *authority, struct outcome *outcome)
{
    struct destination destination;
    assert_int_equal(destination_parse(SCHEME_HTTPS, slice_of(authority), &destination), 0);
    *outcome = (struct outcome){0};
    struct dial *dial =
        dial_start(&(struct dial_plan){&network, policy, .callback = record, outcome},
                   &(struct connect_request){.destination = destination});
    assert_int_equal(outcome->calls, 0);
    return dial;
}

static struct connect_result await(const struct outcome *outcome)
{
    while (!outcome->calls)
        loop_turn(loop);
    return outcome->result;
}

static void expect(const char *authority, enum refusal refusal, const char *address)
{
    struct outcome outcome;
    start(authority, &outcome);
    struct connect_result result = await(&outcome);
    if (result.descriptor >= 0)
        close(result.descriptor);
    if (result.refusal != refusal)
        fail_msg("%s: got refusal %d, expected %d", authority, result.refusal, refusal);
    char text[ADDRESS_TEXT_SIZE];
    if (address)
        assert_slice(address_format(&result.address, text), address);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void silent_addresses_tie_up_three_sockets_at_most(void **state UNUSED)
{
    struct outcome outcome;
    int before = count_descriptors();
    start("many-silent.open.test", &outcome);
    while (!outcome.calls) {
        assert_in_range(count_descriptors() - before, 0, 3);
        loop_turn(loop);
    }
    assert_int_equal(outcome.result.refusal, REFUSAL_NONE);
    close(outcome.result.descriptor);
}

static void each_answer_leads_to_its_outcome(void **state UNUSED)
{
    static const struct {
        const char *authority;
        enum refusal refusal;
        const char *address;
    } cases[] = {
        {"plain.open.test", REFUSAL_NONE, OPEN},
        {"alias.open.test", REFUSAL_NONE, OPEN},
        {"own.open.test", REFUSAL_NONE, OWN},
        {"closed-first.open.test", REFUSAL_NONE, OPEN},
        {"silent-first.open.test", REFUSAL_NONE, OPEN},
        {"blocked-first.open.test", REFUSAL_NONE, OPEN},
        {"closed.open.test", REFUSAL_CONNECT_FAILED, CLOSED},
        {"plain.open.test:444", REFUSAL_CONNECT_FAILED, OPEN},
        {"crowded.open.test", REFUSAL_CONNECT_FAILED, "127.0.1.8"},
        {UNROUTED, REFUSAL_CONNECT_FAILED, UNROUTED},
        {"absent.open.test", REFUSAL_DNS_FAILED, NULL},
        {"empty.open.test", REFUSAL_DNS_FAILED, NULL},
        {"dangling.open.test", REFUSAL_DNS_FAILED, NULL},
        {"garbled.open.test", REFUSAL_DNS_FAILED, NULL},
        {"failing.open.test", REFUSAL_DNS_FAILED, NULL},
        {"loopback.test", REFUSAL_ADDRESS_BLOCKED, NULL},
        {"mapped.test", REFUSAL_ADDRESS_BLOCKED, NULL},
        {"listed.test", REFUSAL_ADDRESS_BLOCKED, OPEN},
        {"link-local.open.test", REFUSAL_ADDRESS_BLOCKED, LINK_LOCAL},
        {"own.test", REFUSAL_ADDRESS_BLOCKED, OWN},
        {OPEN, REFUSAL_ADDRESS_BLOCKED, OPEN},
        {"[64:ff9b::" OWN "]", REFUSAL_ADDRESS_BLOCKED, NULL},
    };
    int descriptors = count_descriptors();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i].authority, cases[i].refusal, cases[i].address);
    assert_int_equal(count_descriptors(), descriptors);
}

static void addresses_gained_after_the_start_are_blocked(void **state UNUSED)
{
    expect("13.0.0.2", REFUSAL_CONNECT_FAILED, NULL);
    namespace_add_address("13.0.0.1");
    namespace_add_address("13.0.0.2");
    namespace_add_address("2a00::1");
    expect("13.0.0.1", REFUSAL_ADDRESS_BLOCKED, NULL);
    expect("13.0.0.2", REFUSAL_ADDRESS_BLOCKED, NULL);
    expect("[2002:d00:1::1]", REFUSAL_ADDRESS_BLOCKED, NULL);
    expect("[2a00::1]", REFUSAL_ADDRESS_BLOCKED, NULL);
}

static void connection_is_ready_for_the_loop(void **state UNUSED)
{
    struct outcome outcome;
    start("plain.open.test", &outcome);
    int descriptor = await(&outcome).descriptor;
    assert_true(fcntl(descriptor, F_GETFL) & O_NONBLOCK);
    static const int options[][2] = {{IPPROTO_TCP, TCP_NODELAY}, {SOL_SOCKET, SO_KEEPALIVE}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        int value = 0;
        socklen_t length = sizeof value;
        assert_int_equal(getsockopt(descriptor, options[i][0], options[i][1], &value, &length), 0);
        assert_true(value);
    }
    close(descriptor);
}

static void answers_are_cached_for_the_shortest_ttl(void **state UNUSED)
{
    static const struct {
        const char *name;
        enum refusal refusal;
        unsigned questions; /* two for each look-up */
    } cases[] = {
        {"plain.open.test", REFUSAL_NONE, 2},        {"alias.open.test", REFUSAL_NONE, 2},
        {"zero.open.test", REFUSAL_NONE, 4},         {"negative.open.test", REFUSAL_NONE, 4},
        {"zero-alias.open.test", REFUSAL_NONE, 4},   {"zero-target.open.test", REFUSAL_NONE, 4},
        {"absent.open.test", REFUSAL_DNS_FAILED, 2}, {"listed.open.test", REFUSAL_NONE, 0},
        {UNROUTED, REFUSAL_CONNECT_FAILED, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        server.questions = 0;
        expect(cases[i].name, cases[i].refusal, NULL);
        expect(cases[i].name, cases[i].refusal, NULL);
        if (server.questions != cases[i].questions)
            fail_msg("%s: %u questions", cases[i].name, server.questions);
    }
}

static void expired_answer_is_asked_for_again(void **state UNUSED)
{
    expect("brief.open.test", REFUSAL_NONE, OPEN);
    for (uint64_t expiry = clock_now() + 1000; clock_now() <= expiry;)
        usleep(20 * 1000);
    expect("brief.open.test", REFUSAL_NONE, OPEN);
    assert_int_equal(server.questions, 4);
}

static void truncated_answer_is_fetched_over_tcp(void **state UNUSED)
{
    expect("truncated.open.test", REFUSAL_NONE, OPEN);
    assert_true(server.connections > 0);
}

static void resolv_conf_gives_servers_but_no_search_domains(void **state UNUSED)
{
    name_server_stop(&server);
    name_server_start(&server, loop, "127.0.0.53:53", zone);
    use_policy("upstream:\n" PRIVATE);
    expect("plain.open.test", REFUSAL_NONE, OPEN);
    expect("short", REFUSAL_DNS_FAILED, NULL);
    assert_int_equal(server.misses, 2);
    assert_int_equal(server.connections, 0);
}

static void one_family_is_enough(void **state UNUSED)
{
    server.ignores_ipv6 = true;
    expect("both.open.test", REFUSAL_NONE, OPEN);
    server.ignores_ipv6 = false;
    server.ignores_ipv4 = true;
    use_policy("upstream:\n  dns: [\"127.0.0.1:5300\"]\n" PRIVATE);
    expect("both.open.test", REFUSAL_NONE, "::1");
}

static void late_family_is_used_when_the_first_fails(void **state UNUSED)
{
    struct outcome outcome;
    server.ignores_ipv4 = true;
    start("late.open.test", &outcome);
    while (server.questions < 2)
        loop_turn(loop);
    server.ignores_ipv4 = false;
    assert_int_equal(await(&outcome).refusal, REFUSAL_NONE);
    close(outcome.result.descriptor);
}

static void silence_ends_in_a_timeout(void **state UNUSED)
{
    policy->timeouts.connect = 100;
    expect("silent.open.test", REFUSAL_TIMEOUT, NULL);
    server.ignores_ipv4 = server.ignores_ipv6 = true;
    expect("plain.open.test", REFUSAL_TIMEOUT, NULL);
}

static void dead_resolver_is_a_dns_failure(void **state UNUSED)
{
    name_server_stop(&server);
    expect("plain.open.test", REFUSAL_DNS_FAILED, NULL);
}

static void dials_share_a_lookup_that_survives_a_cancel(void **state UNUSED)
{
    struct outcome outcomes[3];
    struct dial *first = start("zero.open.test", &outcomes[0]);
    start("zero.open.test", &outcomes[1]);
    start("zero.open.test", &outcomes[2]);
    dial_cancel(first);
    assert_int_equal(close(await(&outcomes[1]).descriptor), 0);
    assert_int_equal(close(await(&outcomes[2]).descriptor), 0);
    assert_int_equal(outcomes[0].calls, 0);
    assert_int_equal(server.questions, 2);
}

static void cancel_closes_the_socket_that_is_connecting(void **state UNUSED)
{
    int descriptors = count_descriptors();
    struct outcome outcome;
    struct dial *dial = start("listed-silent.open.test", &outcome);
    loop_turn(loop);
    assert_int_equal(count_descriptors(), descriptors + 1);
    dial_cancel(dial);
    assert_int_equal(count_descriptors(), descriptors);
    expect("plain.open.test", REFUSAL_NONE, OPEN);
    assert_int_equal(outcome.calls, 0);
}

static void lookups_in_flight_are_bounded(void **state UNUSED)
{
    server.ignores_ipv4 = server.ignores_ipv6 = true;
    for (int i = 0; i < LOOKUP_LIMIT; i++) {
        struct outcome outcome;
        char *name = format_string("n%d.test", i);
        dial_cancel(start(name, &outcome));
        free(name);
    }
    expect("plain.open.test", REFUSAL_OVERLOADED, NULL);
    expect("listed.open.test", REFUSAL_NONE, OPEN);
}

static void lack_of_descriptors_is_overload_and_is_not_remembered(void **state UNUSED)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}), 0);
    expect("listed.open.test", REFUSAL_OVERLOADED, NULL);
    expect("plain.open.test", REFUSAL_OVERLOADED, NULL);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    expect("plain.open.test", REFUSAL_NONE, OPEN);
}

static _Noreturn void dial_confined(void)
{
    struct error error;
    loop = loop_new(&error);
    REQUIRE(host_network_open(&network, loop, policy, &error));
    REQUIRE(confine_system_calls(CONFINE_CONNECTOR, &error));
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    each_answer_leads_to_its_outcome(NULL);
    expect("truncated.open.test", REFUSAL_NONE, OPEN);
    _exit(0);
}

static void on_child_ended(struct watch *watch)
{
    watch_close(watch);
}

/* The name server stays in this process, since it has to accept. */
static void dialling_works_under_confinement(void **state UNUSED)
{
    pid_t child = fork();
    if (child == 0)
        dial_confined();
    struct watch ended;
    watch_init(&ended, loop, (int)syscall(SYS_pidfd_open, child, 0), WATCH_READ, on_child_ended);
    for (watch_start(&ended); ended.started;)
        loop_turn(loop);
    int status = 0;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

static int listen_at(const char *text, struct endpoint *endpoint)
{
    struct error error;
    REQUIRE(endpoint_parse(slice_of(text), 443, endpoint, &error));
    int descriptor = socket_listen(endpoint, &error);
    REQUIRE(descriptor >= 0);
    return descriptor;
}

static void build_network(void)
{
    namespace_enter();
    namespace_add_address(OWN);
    namespace_add_address(LINK_LOCAL);
    namespace_replace_file("/etc/resolv.conf", SLICE("nameserver 127.0.0.53\nsearch open.test\n"));
    namespace_replace_file("/etc/hosts", SLICE(OPEN " listed.open.test listed.test\n" SILENT
                                                    " listed-silent.open.test\n"));
    setenv("LOCALDOMAIN", "open.test", 1);
    setenv("RES_OPTIONS", "ndots:5", 1);

    struct endpoint endpoint;
    for (size_t i = 0; i < COUNT_OF(listening); i++)
        listen_at(listening[i], &endpoint);
    const char *const silent[] = {SILENT, "127.0.0.5", "127.0.0.6", "127.0.0.7", "127.0.0.8"};
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        /* A listener whose queue is full drops every SYN. */
        REQUIRE(listen(listen_at(silent[i], &endpoint), 0) == 0);
        struct sockaddr_storage address;
        socklen_t length = endpoint_to_socket_address(&endpoint, &address);
        REQUIRE(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, length) == 0);
    }
}

#define DIALER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    build_network();
    const struct CMUnitTest tests[] = {
        DIALER_TEST(each_answer_leads_to_its_outcome),
        DIALER_TEST(addresses_gained_after_the_start_are_blocked),
        DIALER_TEST(connection_is_ready_for_the_loop),
        DIALER_TEST(answers_are_cached_for_the_shortest_ttl),
        DIALER_TEST(expired_answer_is_asked_for_again),
        DIALER_TEST(truncated_answer_is_fetched_over_tcp),
        DIALER_TEST(resolv_conf_gives_servers_but_no_search_domains),
        DIALER_TEST(one_family_is_enough),
        DIALER_TEST(silent_addresses_tie_up_three_sockets_at_most),
        DIALER_TEST(late_family_is_used_when_the_first_fails),
        DIALER_TEST(silence_ends_in_a_timeout),
        DIALER_TEST(dead_resolver_is_a_dns_failure),
        DIALER_TEST(dials_share_a_lookup_that_survives_a_cancel),
        DIALER_TEST(cancel_closes_the_socket_that_is_connecting),
        DIALER_TEST(lookups_in_flight_are_bounded),
        DIALER_TEST(lack_of_descriptors_is_overload_and_is_not_remembered),
        DIALER_TEST(dialling_works_under_confinement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
