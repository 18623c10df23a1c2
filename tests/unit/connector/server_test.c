/* The connector's server and its client, on one loop. */
#include "connector/server.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/net/socket.h"
#include "tests/unit/support/namespace.h"
#include "tests/unit/support/policy_text.h"
#include "worker/connect_client.h"

/* Both exist only in this test's namespace. SILENT drops each SYN. */
#define OPEN "127.0.0.2"
#define SILENT "127.0.0.4"

static struct host_network network;
static struct connector_policies policies;
static struct connect_server server = {.network = &network, .policies = &policies};
static struct policy *policy;

struct outcome {
    bool is_known;
    enum refusal refusal;
};

static void record(void *context, const struct connect_result *result)
{
    *(struct outcome *)context = (struct outcome){true, result->refusal};
    if (result->descriptor >= 0)
        close(result->descriptor);
}

static struct pending_connect *start(struct connect_client *client, const char *authority,
                                     struct outcome *outcome)
{
    struct connect_request request = {0};
    assert_int_equal(destination_parse(SCHEME_HTTPS, slice_of(authority), &request.destination), 0);
    return connect_start(client, policy, request, record, outcome);
}

static enum refusal await(const struct outcome *outcome)
{
    while (!outcome->is_known)
        loop_turn(network.loop);
    return outcome->refusal;
}

static enum refusal ask(struct connect_client *client, const char *authority)
{
    struct outcome outcome = {0};
    start(client, authority, &outcome);
    return await(&outcome);
}

/* Gives the other end. */
static int attach(struct connect_client *client)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair), 0);
    client->loop = network.loop;
    connect_client_attach(client, pair[0]);
    return pair[1];
}

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void a_token_helper_gets_one_host_that_no_rule_need_name(void **state UNUSED)
{
    static struct connect_client client;
    connect_server_add_token_helper(&server, connector_policies_find(&policies, 1),
                                    attach(&client));
    assert_int_equal(ask(&client, OPEN ":8443"), REFUSAL_CONNECT_FAILED);
    assert_int_equal(ask(&client, OPEN ":8443"), REFUSAL_CONNECT_FAILED);
    assert_int_equal(ask(&client, OPEN), REFUSAL_NOT_ALLOWED);
}

static void cancelled_requests_leave_no_socket(void **state UNUSED)
{
    static struct connect_client client;
    connect_server_add_worker(&server, CHILD_PROXY, attach(&client));
    struct pending_connect *pending[500]; /* more than the channel holds */
    struct outcome never = {0};
    int before = count_descriptors();
    for (size_t i = 0; i < COUNT_OF(pending); i++)
        pending[i] = start(&client, SILENT, &never);
    assert_int_equal(ask(&client, OPEN), REFUSAL_NONE);
    assert_int_equal(count_descriptors(), before + (int)COUNT_OF(pending));
    for (size_t i = 0; i < COUNT_OF(pending); i++)
        connect_cancel(pending[i]);
    assert_int_equal(ask(&client, OPEN), REFUSAL_NONE);
    assert_true(count_descriptors() == before && !never.is_known);
}

static void a_request_outlasts_two_connectors_and_not_three(void **state UNUSED)
{
    static struct connect_client client;
    for (int deaths = 2; deaths <= 3; deaths++) {
        struct outcome outcome = {0};
        int doomed = attach(&client);
        start(&client, OPEN, &outcome);
        for (int i = 0; i < deaths; i++) {
            close(doomed);
            doomed = attach(&client);
        }
        connect_server_add_worker(&server, CHILD_PROXY, doomed);
        assert_int_equal(await(&outcome), deaths == 2 ? REFUSAL_NONE : REFUSAL_CONNECT_FAILED);
    }
}

static int listen_at(const char *text, struct endpoint *endpoint)
{
    struct error error;
    REQUIRE(endpoint_parse(slice_of(text), 443, endpoint, &error));
    return socket_listen(endpoint, &error);
}

static void set_up(void)
{
    struct error error;
    struct endpoint endpoint;
    struct sockaddr_storage address;
    namespace_enter();
    REQUIRE(listen_at(OPEN, &endpoint) >= 0 && listen(listen_at(SILENT, &endpoint), 0) == 0);
    socklen_t length = endpoint_to_socket_address(&endpoint, &address);
    REQUIRE(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, length) == 0);

    policy =
        policy_from_text("allow: [" OPEN ", " SILENT "]\n"
                         "upstream: {private: {" OPEN ": [" OPEN "], " SILENT ": [" SILENT "]}}");
    connector_policies_stage(&policies, 1, policy);
    connector_policies_find(&policies, 1)->is_kept = true;
    connector_policies_commit(&policies);
    REQUIRE(host_network_open(&network, loop_new(&error), policy, &error));
}

int main(void)
{
    set_up();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_helper_gets_one_host_that_no_rule_need_name),
        cmocka_unit_test(cancelled_requests_leave_no_socket),
        cmocka_unit_test(a_request_outlasts_two_connectors_and_not_three),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
