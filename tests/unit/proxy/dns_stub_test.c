/* Unix sockets stand in for UDP and TCP here. */
#include "proxy/dns_stub.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/unit/support/unit.h"

#define NAME "\3aPi\2Io\0"
#define ASK "id\1\0\0\1\0\0\0\0\0\0"
#define ASK_WITH_EDNS "id\1\0\0\1\0\0\0\0\0\1"
#define QUESTION NAME "\0\1\0\1"
#define ADDRESS "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\1"
#define ANSWER "id\x81\x80\0\1\0\1\0\0\0\0" QUESTION ADDRESS
#define NO_ANSWER "id\x81\x80\0\1\0\0\0\0\0\0"
#define FORMAT_ERROR "id\x81\x81\0\0\0\0\0\0\0\0"
#define LABEL_63 "\77xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
#define FRAMED_QUERY "\0\x18" ASK QUESTION
#define FRAMED_ANSWER "\0\x28" ANSWER

static const struct address gateway = {ADDRESS_IPV4, {192, 0, 2, 1}};

static void answers_each_kind_of_query(UNUSED void **state)
{
    static const struct slice cases[][2] = {
        {SLICE_INIT(ASK QUESTION), SLICE_INIT(ANSWER)},
        {SLICE_INIT(ASK NAME "\0\x1c\0\1"), SLICE_INIT(NO_ANSWER NAME "\0\x1c\0\1")},
        {SLICE_INIT(ASK NAME "\0\1\0\3"), SLICE_INIT(NO_ANSWER NAME "\0\1\0\3")},
        {SLICE_INIT(ASK_WITH_EDNS QUESTION "\0\0\x29\x10\0\0\0\0\0\0\4\0\x0c\0\0"),
         SLICE_INIT("id\x81\x80\0\1\0\1\0\0\0\1" QUESTION ADDRESS "\0\0\x29\4\xd0\0\0\0\0\0\0")},
        {SLICE_INIT(ASK_WITH_EDNS QUESTION "\0\0\x29\x10\0\0\1\0\0\0\0"),
         SLICE_INIT("id\x81\x80\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\4\xd0\1\0\0\0\0\0")},
        {SLICE_INIT("id\x28\0\0\1\0\0\0\0\0\0" QUESTION), SLICE_INIT("id\xa8\x84\0\0\0\0\0\0\0\0")},
        {SLICE_INIT("id\1\0\0\2\0\0\0\0\0\0" QUESTION), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ASK NAME "\0\1\0"), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ASK QUESTION "x"), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ASK "\xc0\x0c\0\1\0\1"), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ASK "\100" LABEL_63 QUESTION), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ASK LABEL_63 LABEL_63 LABEL_63 LABEL_63 QUESTION), SLICE_INIT(FORMAT_ERROR)},
        {SLICE_INIT(ANSWER), SLICE_INIT("")},
        {SLICE_INIT("id\1\0\0\1\0\0\0\0\0"), SLICE_INIT("")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer reply = {0};
        assert_int_equal(dns_stub_answer(cases[i][0], &gateway, &reply), cases[i][1].length > 0);
        if (!slice_equal(buffer_slice(&reply), cases[i][1]))
            fail_msg("case %zu has the wrong reply", i);
        buffer_free(&reply);
    }
}

struct server {
    struct loop *loop;
    struct dns_stub *stub;
    struct sockaddr_un address;
    socklen_t address_size;
};

/* A Unix socket that is bound to no name gets an unused one from the kernel. */
static int bound_socket(int type)
{
    int descriptor = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    assert_int_equal(bind(descriptor, &unnamed, sizeof unnamed.sa_family), 0);
    return descriptor;
}

static struct server server_start(int type)
{
    struct error error;
    struct server server = {.loop = loop_new(&error), .address_size = sizeof server.address};
    int descriptor = bound_socket(type);
    assert_int_equal(getsockname(descriptor, (void *)&server.address, &server.address_size), 0);
    if (type == SOCK_STREAM) {
        assert_int_equal(listen(descriptor, 8), 0);
        server.stub =
            dns_stub_serve_tcp(server.loop, descriptor, &(struct dns_zone){.gateway = gateway});
    } else {
        server.stub =
            dns_stub_serve_udp(server.loop, descriptor, &(struct dns_zone){.gateway = gateway});
    }
    return server;
}

static void server_stop(struct server *server)
{
    dns_stub_free(server->stub);
    loop_free(server->loop);
}

static void say(int client, struct slice bytes)
{
    assert_int_equal(send(client, bytes.data, bytes.length, MSG_NOSIGNAL), bytes.length);
}

static int ask(const struct server *server, int type, struct slice bytes)
{
    int client = bound_socket(type);
    assert_int_equal(connect(client, (const void *)&server->address, server->address_size), 0);
    say(client, bytes);
    return client;
}

/* Empty bytes expect the end of the connection. */
static void expect(const struct server *server, int client, struct slice bytes)
{
    char received[256];
    ssize_t count = 0;
    while ((count = recv(client, received, size_max(bytes.length, 1), 0)) < 0)
        loop_turn(server->loop);
    assert_true(slice_equal(slice_bytes(received, (size_t)count), bytes));
}

struct pause {
    struct timer timer;
    bool over;
};

static void end_pause(struct timer *timer)
{
    CONTAINER_OF(timer, struct pause, timer)->over = true;
}

/* Runs the loop for a moment, and counts its turns: few, unless it spins. */
static unsigned run_briefly(const struct server *server)
{
    struct pause pause = {0};
    unsigned turns = 0;
    timer_init(&pause.timer, server->loop, end_pause);
    timer_set(&pause.timer, 50);
    for (; !pause.over; turns++)
        loop_turn(server->loop);
    return turns;
}

static void answers_datagrams_but_not_responses(UNUSED void **state)
{
    struct server server = server_start(SOCK_DGRAM);
    int client = ask(&server, SOCK_DGRAM, SLICE(ANSWER));
    say(client, SLICE(ASK QUESTION));
    expect(&server, client, SLICE(ANSWER));
    close(client);
    server_stop(&server);
}

static void answers_pipelined_and_split_queries_before_closing(UNUSED void **state)
{
    struct server server = server_start(SOCK_STREAM);
    int client = ask(&server, SOCK_STREAM, SLICE(FRAMED_QUERY FRAMED_QUERY "\0"));
    expect(&server, client, SLICE(FRAMED_ANSWER FRAMED_ANSWER));
    say(client, slice_drop(SLICE(FRAMED_QUERY), 1));
    shutdown(client, SHUT_WR);
    expect(&server, client, SLICE(FRAMED_ANSWER));
    expect(&server, client, SLICE(""));
    close(client);
    server_stop(&server);
}

static void hangs_up_on_an_oversized_query(UNUSED void **state)
{
    struct server server = server_start(SOCK_STREAM);
    int client = ask(&server, SOCK_STREAM, SLICE("\xff\xff"));
    loop_turn(server.loop); /* accepts */
    loop_turn(server.loop); /* reads */
    assert_int_equal(recv(client, &(char){0}, 1, 0), 0);
    close(client);
    server_stop(&server);
}

static void stops_reading_from_a_client_that_does_not_read(UNUSED void **state)
{
    struct server server = server_start(SOCK_STREAM);
    struct slice query = SLICE(FRAMED_QUERY);
    int client = ask(&server, SOCK_STREAM, query);
    size_t sent = 1;
    for (size_t before = 0; before < sent; run_briefly(&server)) {
        assert_true(sent < 100000);
        before = sent;
        while (send(client, query.data, query.length, 0) > 0)
            sent++;
    }
    for (; sent; sent--) {
        char reply[sizeof FRAMED_ANSWER - 1];
        while (recv(client, reply, sizeof reply, MSG_PEEK) < (ssize_t)sizeof reply)
            loop_turn(server.loop);
        expect(&server, client, SLICE(FRAMED_ANSWER));
    }
    close(client);
    server_stop(&server);
}

static void a_client_over_the_limit_waits_its_turn(UNUSED void **state)
{
    struct server server = server_start(SOCK_STREAM);
    int clients[DNS_CONNECTION_LIMIT];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = ask(&server, SOCK_STREAM, SLICE(FRAMED_QUERY));
        expect(&server, clients[i], SLICE(FRAMED_ANSWER));
    }
    int late = ask(&server, SOCK_STREAM, SLICE(FRAMED_QUERY));
    assert_true(run_briefly(&server) < 50);
    assert_int_equal(recv(late, &(char){0}, 1, 0), -1);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        close(clients[i]);
    expect(&server, late, SLICE(FRAMED_ANSWER));
    close(late);
    server_stop(&server);
}

static void rests_while_out_of_descriptors(UNUSED void **state)
{
    struct server server = server_start(SOCK_STREAM);
    int client = ask(&server, SOCK_STREAM, SLICE(FRAMED_QUERY));
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    unsigned turns = run_briefly(&server);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_true(turns < 50);
    expect(&server, client, SLICE(FRAMED_ANSWER));
    close(client);
    server_stop(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_each_kind_of_query),
        cmocka_unit_test(answers_datagrams_but_not_responses),
        cmocka_unit_test(answers_pipelined_and_split_queries_before_closing),
        cmocka_unit_test(hangs_up_on_an_oversized_query),
        cmocka_unit_test(stops_reading_from_a_client_that_does_not_read),
        cmocka_unit_test(a_client_over_the_limit_waits_its_turn),
        cmocka_unit_test(rests_while_out_of_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
