#include "lib/net/stream.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/net/tls.h"
#include "tests/unit/support/unit.h"

#define MARK SLICE("a key that the origin echoes;")
#define KEY_SIZE 32

static size_t marked_blocks;

static void *give(size_t size, UNUSED const char *file, UNUSED int line)
{
    return calloc(1, size);
}

static void *resize(void *block, size_t size, UNUSED const char *file, UNUSED int line)
{
    return realloc(block, size);
}

static void inspect_and_free(void *block, UNUSED const char *file, UNUSED int line)
{
    struct slice bytes = slice_bytes(block, block ? malloc_usable_size(block) : 0);
    marked_blocks += slice_search(bytes, MARK) < bytes.length;
    free(block);
}

/* A stream, and a peer whose records stay in memory until they are delivered. */
struct pair {
    struct loop *loop;
    struct stream *stream;
    SSL *peer;
    int socket; /* the peer's */
};

static unsigned accept_key(UNUSED SSL *tls, UNUSED const char *name, unsigned char *key,
                           UNUSED unsigned room)
{
    memset(key, 1, KEY_SIZE);
    return KEY_SIZE;
}

static unsigned offer_key(SSL *tls, UNUSED const char *hint, char *name, UNUSED unsigned name_room,
                          unsigned char *key, unsigned room)
{
    memcpy(name, "a", sizeof "a");
    return accept_key(tls, name, key, room);
}

/* With a shared key, which needs no certificate. */
static SSL *make_tls(const SSL_METHOD *method, int version)
{
    struct error error;
    SSL_CTX *context = tls_context_new(method, &error);
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    assert_true(SSL_set_max_proto_version(tls, version));
    assert_true(SSL_set_cipher_list(tls, "PSK-AES128-CBC-SHA"));
    SSL_set_psk_server_callback(tls, accept_key);
    SSL_set_psk_client_callback(tls, offer_key);
    return tls;
}

static void deliver(struct pair *pair, size_t piece)
{
    static char bytes[64 * 1024];
    for (int count = 0; (count = BIO_read(SSL_get_wbio(pair->peer), bytes, (int)piece)) > 0;) {
        assert_int_equal(write(pair->socket, bytes, (size_t)count), count);
        while (!stream_is_quiet(pair->stream))
            loop_turn(pair->loop);
    }
}

static struct pair connect_pair(bool wipes, int version)
{
    struct error error;
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
    struct pair pair = {loop_new(&error), NULL, make_tls(TLS_server_method(), version), sockets[1]};
    SSL_set_bio(pair.peer, BIO_new_socket(pair.socket, BIO_NOCLOSE), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(pair.peer);

    SSL *tls = make_tls(TLS_client_method(), version);
    SSL_set_options(tls, wipes ? SSL_OP_CLEANSE_PLAINTEXT : 0);
    SSL_set_connect_state(tls);
    pair.stream = stream_new(pair.loop, sockets[0], NULL);
    stream_own(pair.stream, NULL, NULL);
    stream_start_tls(pair.stream, tls);
    while (!stream_tls_is_ready(pair.stream)) {
        assert_int_equal(pair.stream->status, STREAM_OPEN);
        loop_run_tasks(pair.loop);
        (void)SSL_do_handshake(pair.peer);
        deliver(&pair, 4096);
    }
    loop_run_tasks(pair.loop);
    assert_int_equal(SSL_do_handshake(pair.peer), 1);
    deliver(&pair, 4096);
    return pair;
}

static void free_pair(struct pair *pair)
{
    stream_close(pair->stream, STREAM_DROP);
    loop_free(pair->loop);
    SSL_free(pair->peer);
    close(pair->socket);
}

/* The number of blocks that OpenSSL freed with plaintext in them. */
static size_t count_leftovers(bool wipes, size_t length, size_t piece)
{
    marked_blocks = 0;
    struct pair pair = connect_pair(wipes, TLS1_2_VERSION);
    struct buffer text = {0};
    while (buffer_length(&text) < length)
        buffer_append(&text, MARK);
    /* Short records leave the end of a long one in OpenSSL's buffer. */
    static const char filler[1000];
    for (size_t fillers = 0; fillers <= 40; fillers += 40) {
        assert_int_equal(SSL_write(pair.peer, text.data, (int)text.end), text.end);
        for (size_t i = 0; i < fillers; i++)
            assert_int_equal(SSL_write(pair.peer, filler, sizeof filler), sizeof filler);
        deliver(&pair, piece);
        struct slice input = buffer_slice(&pair.stream->input);
        assert_int_equal(input.length, text.end + fillers * sizeof filler);
        assert_true(slice_starts_with(input, buffer_slice(&text)));
        buffer_consume(&pair.stream->input, input.length);
    }
    buffer_free(&text);
    free_pair(&pair);
    return marked_blocks;
}

static void plaintext_is_wiped_however_its_records_arrive(UNUSED void **state)
{
    static const size_t lengths[] = {100, 5000, 16384, 40000, 150000};
    static const size_t pieces[] = {7, 1000, 9000, 40000, 65536};
    assert_int_not_equal(count_leftovers(false, 100, 1000), 0);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (size_t j = lengths[i] > 5000 ? 1 : 0; j < COUNT_OF(pieces); j++) {
            if (count_leftovers(true, lengths[i], pieces[j]))
                fail_msg("%zu bytes in pieces of %zu", lengths[i], pieces[j]);
        }
    }
}

/* One read has a record of data, many without any, and the start of a small one. */
static void plaintext_is_wiped_when_only_key_updates_follow_it(UNUSED void **state)
{
    static char bytes[64 * 1024];
    marked_blocks = 0;
    struct pair pair = connect_pair(true, TLS1_3_VERSION);
    struct buffer text = {0};
    while (buffer_length(&text) < 10000)
        buffer_append(&text, MARK);
    assert_int_equal(SSL_write(pair.peer, text.data, (int)text.end), text.end);
    while (BIO_ctrl_pending(SSL_get_wbio(pair.peer)) < 60000) {
        assert_true(SSL_key_update(pair.peer, SSL_KEY_UPDATE_NOT_REQUESTED));
        assert_int_equal(SSL_do_handshake(pair.peer), 1);
    }
    assert_int_equal(SSL_write(pair.peer, "end", 3), 3);
    int count = BIO_read(SSL_get_wbio(pair.peer), bytes, BIO_pending(SSL_get_wbio(pair.peer)) - 1);
    assert_int_equal(write(pair.socket, bytes, (size_t)count), count);
    loop_turn(pair.loop);
    deliver(&pair, 1);
    assert_int_equal(buffer_length(&pair.stream->input), text.end + 3);
    assert_int_equal(marked_blocks, 0);
    buffer_free(&text);
    free_pair(&pair);
}

/* Together they overfill the socket, and the peer reads nothing until all are written. */
static void large_and_small_pieces_are_encrypted_in_order(UNUSED void **state)
{
    static const size_t sizes[] = {5, 70001, 3, 300007, 9000, 1, 250000, 8192, 2};
    struct pair pair = connect_pair(true, TLS1_3_VERSION);
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t start = buffer_length(&text);
        for (size_t j = 0; j < sizes[i]; j++)
            buffer_put_u8(&text, (uint8_t)((start + j) % 251));
        stream_write(pair.stream, slice_drop(buffer_slice(&text), start));
    }
    assert_true(stream_is_congested(pair.stream));
    for (struct slice rest = buffer_slice(&text); rest.length;) {
        char bytes[4096];
        size_t count = 0;
        if (!SSL_read_ex(pair.peer, bytes, sizeof bytes, &count)) {
            assert_int_equal(SSL_get_error(pair.peer, 0), SSL_ERROR_WANT_READ);
            loop_turn(pair.loop);
            continue;
        }
        assert_true(slice_starts_with(rest, slice_bytes(bytes, count)));
        rest = slice_drop(rest, count);
    }
    assert_false(stream_is_congested(pair.stream));
    buffer_free(&text);
    free_pair(&pair);
}

int main(void)
{
    REQUIRE(CRYPTO_set_mem_functions(give, resize, inspect_and_free));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plaintext_is_wiped_however_its_records_arrive),
        cmocka_unit_test(plaintext_is_wiped_when_only_key_updates_follow_it),
        cmocka_unit_test(large_and_small_pieces_are_encrypted_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
