#include "lib/http/http1_parser.h"

#include "tests/unit/lib/http/transcript.h"
#include "tests/unit/support/unit.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define GOT "[GET / @h|Host=h][end]"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define UPLOAD POST CHUNKED "\r\n"
#define UPLOADING "[POST / @h body|Host=h]"
#define OK "HTTP/1.1 200 OK\r\n"
#define BAD "[400 malformed]"
#define BAD_REPLY "[502 origin-malformed]"

struct example {
    enum reading reading;
    const char *input;
    const char *events;
};

static const struct example accepted[] = {
    {REQUESTS, GET "\r\n" GET "\r\n", GOT GOT},
    {REQUESTS, "\r\n\r\n\r\n" GET "\r\n\r\n\r\n\r\n" GET "\r\n", GOT GOT},
    {REQUESTS, GET "a-B: \t x  y \t\r\nEmpty:\r\nBlank: \t\r\nc:\xc3\xa9\r\n\r\n",
     "[GET / @h|Host=h|a-B=x  y|Empty=|Blank=|c=\xc3\xa9][end]"},
    {REQUESTS, "GET /a%20b//../c?q=[]|{}^ HTTP/1.1\r\nhOsT: h:443\r\n\r\n",
     "[GET /a%20b//../c?q=[]|{}^ @h:443|hOsT=h:443][end]"},
    {REQUESTS, "OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", "[OPTIONS * @h|Host=h][end]"},
    {REQUESTS, "GET http://u:p@h/ HTTP/1.1\r\nHost: h\r\n\r\n",
     "[GET http://u:p@h/ @h|Host=h][end]"},
    {REQUESTS, "GET http://[::1]:8/ HTTP/1.0\r\n\r\n", "[GET http://[::1]:8/ @ 1.0 close][end]"},
    {REQUESTS, "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "[GET / @ 1.0][end]"},
    {REQUESTS, GET "Connection: x, CLOSE\r\n\r\n", "[GET / @h close|Host=h][end]"},
    {REQUESTS, "CONNECT h:443 HTTP/1.0\r\n\r\n", "[CONNECT h:443 @ 1.0 close][end]"},
    {REQUESTS, "CONNECT a_b:443 HTTP/1.1\r\nContent-Length: 0\r\n\r\n" GET "\r\n",
     "[CONNECT a_b:443 @ length=0|Content-Length=0][end]" GOT},
    {REQUESTS, POST "Content-Length: 02\r\n\r\nab" GET "\r\n",
     "[POST / @h body length=2|Host=h|Content-Length=02]ab[end]" GOT},
    {REQUESTS, POST "Content-Length: 9223372036854775807\r\n\r\na",
     "[POST / @h body length=9223372036854775807|Host=h|Content-Length=9223372036854775807]a"},
    {REQUESTS, UPLOAD "1\r\na\r\n00A;x=y;z=\"\\\"\"\r\n0123\r\n6789\r\n0\r\n\r\n" GET "\r\n",
     UPLOADING "a0123\r\n6789[end]" GOT},
    {REQUESTS, POST "Trailer: Sum\r\ntransfer-encoding: CHUNKED\r\n\r\n0\r\nSum: 1 \r\nB:\r\n\r\n",
     "[POST / @h body|Host=h|Trailer=Sum][end|Sum=1|B=]"},
    {REQUESTS, POST CHUNKED "Connection: close\r\n\r\n1\r\na\r\n0\r\n\r\n",
     "[POST / @h close body|Host=h]a[end]"},
    {REQUESTS,
     GET "A: 1\r\nConnection: a,, Host\r\nTE: trailers\r\nKeep-Alive: 1\r\nB: 2\r\n"
         "Connection: b\r\nProxy-Authorization: x\r\nProxy-Connection: close\r\n\r\n",
     GOT},
    {REQUESTS, POST "Connection: content-length\r\nContent-Length: 1\r\n\r\na",
     "[POST / @h body length=1|Host=h|Content-Length=1]a[end]"},
    {REQUESTS, GET "Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: A\r\n\r\n" GET "\r\n",
     GOT GOT},
    {REQUESTS,
     POST CHUNKED "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n1\r\na\r\n0\r\n\r\n" GET "\r\n",
     UPLOADING "a[end]" GOT},
    {REQUESTS, "GET / HT", "[left 8]"},

    {REPLIES, OK "Content-Length: 1\r\n\r\na", "[200 OK body length=1|Content-Length=1]a[end]"},
    {REPLIES, OK CHUNKED "\r\n1\r\na\r\n0\r\nS: 0\r\n\r\n", "[200 OK body]a[end|S=0]"},
    {REPLIES, OK "\r\nabc", "[200 OK close body]abc[until close]"},
    {REPLIES, "HTTP/1.0 599\r\nContent-Length: 0\r\n\r\n",
     "[599  1.0 close length=0|Content-Length=0][end]"},
    {REPLIES, "HTTP/1.1 100 Go on \r\n\r\nHTTP/1.1 103 \r\nContent-Length: 1\r\n\r\n",
     "[100 Go on][end][103 |Content-Length=1][end]"},
    {REPLIES, "HTTP/1.1 204 N\r\nContent-Length: 5\r\n\r\n", "[204 N|Content-Length=5][end]"},
    {REPLIES, "HTTP/1.1 304 N\r\nContent-Length: 5\r\n\r\n",
     "[304 N length=5|Content-Length=5][end]"},
    {REPLIES, "HTTP/1.1 304 N\r\n" CHUNKED "\r\n", "[304 N][end]"},
    {REPLIES_TO_HEAD, OK "Content-Length: 5\r\n\r\n" OK CHUNKED "\r\n" OK "\r\n",
     "[200 OK length=5|Content-Length=5][end][200 OK][end][200 OK][end]"},
};

static const struct example refused[] = {
    /* At once, with no wait for a line end or the end of the head. */
    {REQUESTS, "\x16", BAD},
    {REQUESTS, "GET / HTTP/1.1\n", BAD},
    {REQUESTS, "SSH-2.0-OpenSSH_9.2\r\n", BAD},
    {REQUESTS, "GET /\r\n", BAD},
    {REQUESTS, GET "A: b\r\n ", BAD},
    {REPLIES, "S", BAD_REPLY},

    {REQUESTS, "\n" GET "\r\n", BAD},
    {REQUESTS, "\r\n\r\n\r\n\r\n\r\n" GET "\r\n", BAD},
    {REQUESTS, GET "\n", BAD},
    {REQUESTS, GET "A: b\nC: d\r\n\r\n", BAD},
    {REQUESTS, GET "A: \rxB: c\r\n\r\n", BAD},
    {REQUESTS, GET "A: b\r\n\tc\r\n\r\n", BAD},
    {REQUESTS, GET ": b\r\n\r\n", BAD},
    {REQUESTS, GET "A\r\n\r\n", BAD},
    {REQUESTS, GET "A : b\r\n\r\n", BAD},
    {REQUESTS, GET "A: \x7f\r\n\r\n", BAD},
    {REQUESTS, "GET /\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET / HTTP/0.9\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET / HTTP/2.0\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET / RTSP/1.0\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "SOURCE / ICE/1.0\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", BAD},
    {REQUESTS, "GET  / HTTP/1.1\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET /a b HTTP/1.1\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET *a HTTP/1.1\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET http://a@@c/ HTTP/1.1\r\nHost: h\r\n\r\n", "[400 userinfo]"},
    {REQUESTS, "GET http://a\\@c/ HTTP/1.1\r\nHost: h\r\n\r\n", "[400 userinfo]"},
    {REQUESTS, "GET http://a\\/@c HTTP/1.1\r\nHost: h\r\n\r\n", BAD},
    {REQUESTS, "GET / HTTP/1.1\r\n\r\n", BAD},
    {REQUESTS, GET "Host: h\r\n\r\n", BAD},
    {REQUESTS, GET "Connection: ,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,a\r\n\r\n", BAD},
    {REQUESTS, "CONNECT h:1 HTTP/1.1\r\nContent-Length: 1\r\n\r\n", BAD},
    {REQUESTS, "CONNECT h:1 HTTP/1.1\r\n" CHUNKED "\r\n", BAD},

    {REQUESTS, POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length: 1, 1\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length: +1\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length:\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length : 1\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length: 9223372036854775808\r\n\r\n", BAD},
    {REQUESTS, POST "Content-Length: 1\r\n" CHUNKED "\r\n", BAD},
    {REQUESTS, POST "Transfer-Encoding:\r\nContent-Length: 1\r\n\r\n", BAD},
    {REQUESTS, POST "Transfer-Encoding : chunked\r\n\r\n", BAD},
    {REQUESTS, POST "Transfer-Encoding: gzip, chunked\r\n\r\n", BAD},
    {REQUESTS, POST "Transfer-Encoding: gzip\r\n" CHUNKED "\r\n", BAD},
    {REQUESTS, POST CHUNKED CHUNKED "\r\n", BAD},
    {REQUESTS, "POST / HTTP/1.0\r\n" CHUNKED "\r\n", BAD},

    {REQUESTS, UPLOAD "\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "1\na\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD ";a\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "1 1\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0x1\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "-1\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "8000000000000000\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "10000000000000001\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "1;a=\"\r\n\"\r\na\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "1;a=\"\x01\"\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "1\r\nab\r\n", UPLOADING "a" BAD},
    {REQUESTS, UPLOAD "1\r\na\n0\r\n\r\n", UPLOADING "a" BAD},
    {REQUESTS, UPLOAD "0\r\n\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0\r\nA: b\r\n c\r\n\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0\r\nContent-Length: 1\r\n\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0\r\n" CHUNKED "\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0\r\nHost: h\r\n\r\n", UPLOADING BAD},
    {REQUESTS, UPLOAD "0\r\nUpgrade: h2c\r\n\r\n", UPLOADING BAD},

    {REPLIES, "\r\n" OK "\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 20 OK\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 099 OK\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 0200 OK\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 600 OK\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 101 Switching\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/2.0 200 OK\r\n\r\n", BAD_REPLY},
    {REPLIES, "HTTP/1.1 200 \x1b[2J\r\n\r\n", BAD_REPLY},
    {REPLIES, OK "Transfer-Encoding: gzip\r\n\r\n", BAD_REPLY},
    {REPLIES, OK CHUNKED "Content-Length: 1\r\n\r\n", BAD_REPLY},
};

static void expect_events(enum reading reading, struct slice input, size_t first, size_t step,
                          struct slice expected)
{
    struct buffer events = {0};
    transcribe(&events, reading, input, first, step);
    if (!slice_equal(buffer_slice(&events), expected)) {
        fail_msg("%.*s\nsplit at %zu gave %s\nexpected %.*s", SLICE_PRINT(slice_take(input, 300)),
                 first, buffer_string(&events), SLICE_PRINT(expected));
    }
    buffer_free(&events);
}

static void expect_at_every_split(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct slice input = slice_of(example->input);
        for (size_t first = 0; first <= input.length; first++)
            expect_events(example->reading, input, first, SIZE_MAX, slice_of(example->events));
        expect_events(example->reading, input, 1, 1, slice_of(example->events));
    }
}

static void reads_good_messages_however_they_are_split(UNUSED void **state)
{
    expect_at_every_split(accepted, COUNT_OF(accepted));
}

static void refuses_bad_messages_however_they_are_split(UNUSED void **state)
{
    expect_at_every_split(refused, COUNT_OF(refused));
}

static void limits_hold_to_the_byte(UNUSED void **state)
{
    static const struct {
        enum reading reading;
        const char *before, *repeated, *after;
        size_t count;
        const char *last_event;
    } cases[] = {
        {REQUESTS, GET "A:", "a", "\r\n\r\n", HTTP_HEAD_LIMIT - 31, "[end]"},
        {REQUESTS, GET "A:", "a", "\r\n\r\n", HTTP_HEAD_LIMIT - 30, "[431 too-large]"},
        {REQUESTS, "GET /", "a", "", HTTP_HEAD_LIMIT, "[414 too-large]"},
        {REQUESTS, GET, "a:b\r\n", "\r\n", HTTP_FIELD_LIMIT - 1, "[end]"},
        {REQUESTS, GET, "a:b\r\n", "", HTTP_FIELD_LIMIT, "[431 too-large]"},
        {REQUESTS, UPLOAD "0;", "a", "\r\n\r\n", 4092, "[end]"},
        {REQUESTS, UPLOAD "0;", "a", "\r\n\r\n", 4093, BAD},
        {REQUESTS, UPLOAD "0\r\nA:", "a", "", HTTP_HEAD_LIMIT, "[431 too-large]"},
        {REQUESTS, UPLOAD "0\r\n", "a:b\r\n", "", HTTP_FIELD_LIMIT + 1, "[431 too-large]"},
        {REPLIES, OK "A:", "a", "", HTTP_HEAD_LIMIT, BAD_REPLY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer input = {0};
        struct buffer events = {0};
        buffer_append(&input, slice_of(cases[i].before));
        for (size_t n = 0; n < cases[i].count; n++)
            buffer_append(&input, slice_of(cases[i].repeated));
        buffer_append(&input, slice_of(cases[i].after));
        transcribe(&events, cases[i].reading, buffer_slice(&input), SIZE_MAX, 0);
        if (!slice_ends_with(buffer_slice(&events), slice_of(cases[i].last_event)))
            fail_msg("case %zu does not end with %s", i, cases[i].last_event);
        expect_events(cases[i].reading, buffer_slice(&input), 1, 999, buffer_slice(&events));
        buffer_free(&input);
        buffer_free(&events);
    }
}

static void leaves_what_follows_connect_alone(UNUSED void **state)
{
    struct http1_parser parser;
    struct http1_event event;
    struct slice input = SLICE("CONNECT h:443 HTTP/1.1\r\n\r\n\r\n\x16");
    http1_parser_init(&parser, &http1_requests);
    http1_parse(&parser, input, &event);
    assert_int_equal(event.kind, HTTP1_HEAD);
    input = slice_drop(input, event.consumed);
    http1_parse(&parser, input, &event);
    assert_int_equal(event.kind, HTTP1_END);
    assert_slice(slice_drop(input, event.consumed), "\r\n\x16");
}

static void an_error_is_final(UNUSED void **state)
{
    struct http1_parser parser;
    struct http1_event event;
    http1_parser_init(&parser, &http1_requests);
    http1_parse(&parser, SLICE(GET "Host: h\r\n\r\n"), &event);
    http1_parse(&parser, SLICE(GET "\r\n"), &event);
    assert_int_equal(event.kind, HTTP1_ERROR);
    assert_string_equal(event.detail, "there is more than one Host");
}

/* transcribe() also checks that all that is accepted is valid. */
static void expect_one_reading(enum reading reading, struct slice input, size_t step)
{
    struct buffer events = {0};
    transcribe(&events, reading, input, SIZE_MAX, 0);
    expect_events(reading, input, step, step, buffer_slice(&events));
    buffer_free(&events);
}

static void any_byte_anywhere_is_refused_or_valid(UNUSED void **state)
{
    static const char *const messages[] = {
        [REQUESTS] = "PUT /ab?cd#e HTTP/1.1\r\nHost: h\r\nAb: cd\r\nContent-Length: 1\r\n\r\na",
        [REPLIES] = OK CHUNKED "\r\n1;a=b\r\na\r\n0\r\nAb: cd\r\n\r\n",
    };
    for (enum reading reading = REQUESTS; reading <= REPLIES; reading++) {
        char text[128];
        size_t length = strlen(messages[reading]);
        for (size_t i = 0; i < length * 256; i++) {
            memcpy(text, messages[reading], length);
            text[i / 256] = (char)i;
            expect_one_reading(reading, slice_bytes(text, length), 17);
        }
    }
}

static void mutated_messages_are_refused_or_valid(UNUSED void **state)
{
    static const char *const pieces[] = {
        "", "\r", "\n", "\r\n", " ", "\t", ":", ",", ";", "\"", "0", "f", "\xff", (CHUNKED),
    };
    uint64_t seed = 1;
    struct buffer text = {0};
    for (int round = 0; round < 30000; round++) {
        const struct example *example = &accepted[seeded_below(&seed, COUNT_OF(accepted))];
        buffer_clear(&text);
        for (struct slice rest = slice_of(example->input); rest.length;) {
            size_t kept = seeded_below(&seed, 120);
            buffer_append(&text, slice_take(rest, kept));
            buffer_append(&text, slice_of(pieces[seeded_below(&seed, COUNT_OF(pieces))]));
            rest = slice_drop(rest, kept + seeded_below(&seed, 2));
        }
        expect_one_reading(example->reading, buffer_slice(&text), 1 + seeded_below(&seed, 20));
    }
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_good_messages_however_they_are_split),
        cmocka_unit_test(refuses_bad_messages_however_they_are_split),
        cmocka_unit_test(limits_hold_to_the_byte),
        cmocka_unit_test(leaves_what_follows_connect_alone),
        cmocka_unit_test(an_error_is_final),
        cmocka_unit_test(any_byte_anywhere_is_refused_or_valid),
        cmocka_unit_test(mutated_messages_are_refused_or_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
