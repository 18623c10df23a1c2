#include "credentials/token/fetcher.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "credentials/token/helper.h"
#include "lib/base/file.h"
#include "lib/base/reader.h"

enum {
    MESSAGE_LIMIT = 1024 * 1024,
};

static bool send_message(int socket, struct buffer *message, struct error *error)
{
    bool ok = descriptor_write_all(socket, buffer_slice(message), error) &&
              (shutdown(socket, SHUT_WR) == 0 || error_system(error, "cannot end a message"));
    buffer_free(message);
    return ok;
}

static bool send_request(int socket, const struct grant_request *request, struct error *error)
{
    struct buffer message = {0};
    buffer_put_string(&message, buffer_slice(&request->url));
    buffer_put_string(&message, buffer_slice(&request->authorization));
    buffer_put_string(&message, buffer_slice(&request->body));
    return send_message(socket, &message, error);
}

static bool receive_request(int socket, struct grant_request *request, struct error *error)
{
    SCOPED(buffer_free) struct buffer message = {0};
    bool ok = descriptor_read_all(socket, MESSAGE_LIMIT, &message, error);
    struct reader reader = reader_of(buffer_slice(&message));
    buffer_append(&request->url, reader_string(&reader));
    buffer_append(&request->authorization, reader_string(&reader));
    buffer_append(&request->body, reader_string(&reader));
    return ok && (reader_done(&reader) || error_set(error, "no request came"));
}

static bool send_answer(int socket, const struct tokens *tokens, const char *problem)
{
    struct error ignored;
    struct buffer message = {0};
    buffer_put_u32(&message, tokens->lifetime);
    buffer_put_u32(&message, tokens->retry_after);
    buffer_put_string(&message, buffer_slice(&tokens->access));
    buffer_put_string(&message, buffer_slice(&tokens->refresh));
    buffer_put_string(&message, slice_of(problem));
    return send_message(socket, &message, &ignored);
}

/* The child has parsed bytes from the network, so its word is checked again. */
static bool decode_answer(struct slice message, struct tokens *tokens, struct error *error)
{
    struct reader reader = reader_of(message);
    tokens->lifetime = reader_u32(&reader);
    tokens->retry_after = (uint32_t)size_min(reader_u32(&reader), TOKEN_RETRY_LIMIT);
    struct slice access = reader_string(&reader);
    struct slice refresh = reader_string(&reader);
    struct slice problem = reader_string(&reader);
    if (!reader_done(&reader) || (refresh.length && !token_is_valid(refresh)) ||
        (!problem.length && (!token_is_valid(access) || tokens->lifetime > TOKEN_LIFETIME_LIMIT)))
        return error_set(error, "the process that asks for the token gave no answer");
    buffer_append(&tokens->access, access);
    buffer_append(&tokens->refresh, refresh);
    return problem.length == 0 || error_set(error, "%.*s", SLICE_PRINT(problem));
}

/* Standard input may hold a credential, and standard output leads to the broker. */
static bool drop_descriptors(int socket, struct error *error)
{
    for (int descriptor = 0; descriptor <= TOKEN_STORE_KEY_DESCRIPTOR; descriptor++) {
        if (descriptor != socket && dup2(STDERR_FILENO, descriptor) < 0)
            return error_system(error, "cannot give up a descriptor");
    }
    return true;
}

static _Noreturn void run_child(int socket, const struct policy *policy, enum token_grant grant)
{
    struct error error;
    struct grant_request request = {0};
    struct tokens tokens = {0};
    bool ok = drop_descriptors(socket, &error) && receive_request(socket, &request, &error) &&
              post_confined(policy, grant, &request, &tokens, &error);
    bool sent = send_answer(socket, &tokens, ok ? "" : error.message);
    grant_request_free(&request);
    tokens_free(&tokens);
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool token_fetcher_start(struct token_fetcher *fetcher, const struct policy *policy,
                         enum token_grant grant, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot make a socket pair");
    *fetcher = (struct token_fetcher){fork(), ends[0]};
    if (fetcher->pid == 0) {
        close(ends[0]);
        run_child(ends[1], policy, grant);
    }
    descriptor_close(&ends[1]);
    if (fetcher->pid > 0)
        return true;
    descriptor_close(&fetcher->socket);
    return error_system(error, "cannot start a process");
}

bool token_fetcher_send(struct token_fetcher *fetcher, const struct grant_request *request,
                        struct tokens *tokens, struct error *error)
{
    SCOPED(buffer_free) struct buffer answer = {0};
    return send_request(fetcher->socket, request, error) &&
           descriptor_read_all(fetcher->socket, MESSAGE_LIMIT, &answer, error) &&
           decode_answer(buffer_slice(&answer), tokens, error);
}

void token_fetcher_finish(struct token_fetcher *fetcher)
{
    descriptor_close(&fetcher->socket);
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(fetcher->pid, NULL, 0)) == fetcher->pid);
}
