#include "ssh/command.h"

#include <libssh/server.h>
#include <stdlib.h>

#include "filter/git.h"
#include "lib/base/encoding.h"
#include "ssh/connection.h"
#include "ssh/origin.h"
#include "ssh/signing.h"

enum {
    BACKLOG_LIMIT = 64 * 1024,
    EXIT_REFUSED = 255, /* as for a failure of ssh's own */
};

/* What the client asks for. Each of these returns 0 to accept it. */

static struct command *from_near(void *channel)
{
    return CONTAINER_OF(channel, struct command, near);
}

static int choose(struct command *command, enum command_kind kind, const char *text)
{
    if (command->kind)
        return -1;
    command->text =
        arena_copy(&command->arena, slice_take(slice_trim(slice_of(text)), AUDIT_TEXT_LIMIT));
    bool is_git = kind == COMMAND_OTHER && ssh_git_command_parse(command->text, &command->git);
    command->kind = is_git ? COMMAND_GIT : kind;
    command->has_terminal &= command->kind == COMMAND_OTHER || kind == COMMAND_SHELL;
    return 0;
}

static int on_exec(ssh_session session, ssh_channel handle, const char *text, void *near)
{
    (void)session, (void)handle;
    return choose(from_near(near), COMMAND_OTHER, text);
}

static int on_shell(ssh_session session, ssh_channel handle, void *near)
{
    (void)session, (void)handle;
    return choose(from_near(near), COMMAND_SHELL, "shell");
}

static int on_subsystem(ssh_session session, ssh_channel handle, const char *name, void *near)
{
    (void)session, (void)handle;
    return choose(from_near(near), COMMAND_SUBSYSTEM, name);
}

static bool keep_word(const char *word, char *kept, size_t size)
{
    return slice_is_alphanumeric(slice_of(word), "=:._+-") && slice_of(word).length < size &&
           slice_to_string(slice_of(word), kept, size);
}

static int on_variable(ssh_session session, ssh_channel handle, const char *name, const char *value,
                       void *near)
{
    (void)session, (void)handle;
    struct command *command = from_near(near);
    return command->kind || !slice_is(slice_of(name), "GIT_PROTOCOL") ||
           !keep_word(value, command->git_protocol, sizeof command->git_protocol);
}

static int on_resize(ssh_session session, ssh_channel handle, int columns, int rows, int width,
                     int height, void *near)
{
    (void)session, (void)handle, (void)width, (void)height;
    struct command *command = from_near(near);
    command->columns = columns;
    command->rows = rows;
    command->is_resized = command->has_terminal;
    return 0;
}

static int on_terminal(ssh_session session, ssh_channel handle, const char *type, int columns,
                       int rows, int width, int height, void *near)
{
    struct command *command = from_near(near);
    if (command->kind || !keep_word(type, command->terminal, sizeof command->terminal))
        return -1;
    on_resize(session, handle, columns, rows, width, height, near);
    command->has_terminal = true;
    return 0;
}

static void on_signal(ssh_session session, ssh_channel handle, const char *name, void *near)
{
    (void)session, (void)handle;
    keep_word(name, from_near(near)->signal, sizeof from_near(near)->signal);
}

/* libssh says yes to these two by itself, but the origin hears of neither. */

static void on_agent(ssh_session session, ssh_channel handle, void *near)
{
    (void)session, (void)handle;
    record_forwarding(from_near(near)->connection, "agent");
}

static void on_x11(ssh_session session, ssh_channel handle, int is_single, const char *protocol,
                   const char *cookie, uint32_t screen, void *near)
{
    (void)session, (void)handle, (void)is_single, (void)protocol, (void)cookie, (void)screen;
    record_forwarding(from_near(near)->connection, "x11");
}

/* What the origin reports. */

static void on_exit_status(ssh_session session, ssh_channel handle, int status, void *far)
{
    (void)session, (void)handle;
    struct command *command = CONTAINER_OF(far, struct command, far);
    /* A command that has been cut off has lost output, whatever the origin says afterwards. */
    if (!command->has_ended)
        command->exit_status = status < 0 ? EXIT_REFUSED : status;
}

static void on_exit_signal(ssh_session session, ssh_channel handle, const char *name, int core,
                           const char *message, const char *language, void *far)
{
    (void)session, (void)handle, (void)core, (void)message, (void)language;
    struct command *command = CONTAINER_OF(far, struct command, far);
    slice_to_string(slice_of(name), command->exit_signal, sizeof command->exit_signal);
}

/* The two ends of the exchange. Timers and approvals call these too, so they only take notes. */

static struct command *woken(struct command *command)
{
    wake_up(&command->connection->wake);
    return command;
}

#define FROM(end, member) woken(CONTAINER_OF(end, struct command, member))

static void ignore_head(struct http_end *end, struct http_head *head)
{
    (void)end, (void)head;
}

static void on_reply_data(struct http_end *end, struct slice data)
{
    buffer_append(&FROM(end, client_end)->near.output[DATA], data);
}

static void on_reply_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    FROM(end, client_end);
}

static void on_client_flow(struct http_end *end)
{
    FROM(end, client_end);
}

static void explain(struct command *command, struct failure failure)
{
    struct buffer *output = &command->near.output[ERRORS];
    buffer_printf(output, "keyhole: %s: ", refusal_code(failure.refusal));
    encode_printable(output, failure.detail.length ? failure.detail
                                                   : slice_of(refusal_meaning(failure.refusal)));
    /* People test a key with ssh -T, and would take this for a fault. */
    if (command->kind == COMMAND_SHELL &&
        (failure.refusal == REFUSAL_DENIED || failure.refusal == REFUSAL_SECRET_NOT_BOUND))
        buffer_append(output, SLICE(". git needs no shell: to test it, use git ls-remote"));
    buffer_append(output, command->has_terminal ? SLICE("\r\n") : SLICE("\n"));
    command->exit_status = EXIT_REFUSED;
}

static void on_exchange_ended(struct http_end *end, struct failure failure)
{
    struct command *command = FROM(end, client_end);
    if (command->exchange->is_answered)
        command->exit_status = 0;
    else if (failure.refusal)
        explain(command, failure);
    command->exchange = NULL;
    command->has_ended = true;
}

static void on_request_head(struct http_end *end, struct http_head *head)
{
    (void)head;
    FROM(end, origin_end)->has_replied = false;
}

static void on_request_data(struct http_end *end, struct slice data)
{
    buffer_append(&FROM(end, origin_end)->far.output[DATA], data);
}

static void on_request_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    FROM(end, origin_end)->far.wants_eof = true;
}

static void on_origin_flow(struct http_end *end)
{
    FROM(end, origin_end);
}

static void ignore_close(struct http_end *end, struct failure failure)
{
    (void)end, (void)failure;
}

struct command *command_new(struct connection *connection)
{
    static const struct http_handlers replies = {ignore_head, on_reply_data, on_reply_finish,
                                                 on_client_flow, on_exchange_ended};
    static const struct http_handlers requests = {on_request_head, on_request_data,
                                                  on_request_finish, on_origin_flow, ignore_close};
    struct command *command = allocate(sizeof *command);
    command->connection = connection;
    command->exit_status = -1;
    command->client_end.handlers = &replies;
    command->origin_end.handlers = &requests;
    command->near.callbacks = (struct ssh_channel_callbacks_struct){
        .channel_exec_request_function = on_exec,
        .channel_shell_request_function = on_shell,
        .channel_subsystem_request_function = on_subsystem,
        .channel_env_request_function = on_variable,
        .channel_pty_request_function = on_terminal,
        .channel_pty_window_change_function = on_resize,
        .channel_signal_function = on_signal,
        .channel_auth_agent_req_function = on_agent,
        .channel_x11_req_function = on_x11,
    };
    command->far.callbacks.channel_exit_status_function = on_exit_status;
    command->far.callbacks.channel_exit_signal_function = on_exit_signal;
    channel_open(&command->near, &connection->client);
    list_append(&connection->commands, &command->link);
    return command;
}

void command_free(struct command *command)
{
    http_close(&command->client_end, (struct failure){0});
    list_remove(&command->link);
    channel_free(&command->near);
    channel_free(&command->far);
    arena_free(&command->arena);
    free(command);
}

static int request_start(struct command *command)
{
    ssh_channel far = command->far.handle;
    if (command->kind == COMMAND_SHELL)
        return ssh_channel_request_shell(far);
    if (command->kind == COMMAND_SUBSYSTEM)
        return ssh_channel_request_sftp(far);
    if (command->kind == COMMAND_OTHER)
        return ssh_channel_request_exec(far, command->text.data);
    SCOPED(buffer_free) struct buffer text = {0};
    ssh_git_command_write(&command->git, &text);
    return ssh_channel_request_exec(far, buffer_string(&text));
}

/* SSH_OK, SSH_AGAIN or SSH_ERROR. A server may refuse a variable or a terminal, and go on. */
static int take_step(struct command *command)
{
    ssh_channel far = command->far.handle;
    int result = SSH_OK;
    switch (command->step) {
    case STEP_OPEN:
        return ssh_channel_open_session(far);
    case STEP_VARIABLE:
        if (command->kind == COMMAND_GIT && command->git_protocol[0])
            result = ssh_channel_request_env(far, "GIT_PROTOCOL", command->git_protocol);
        break;
    case STEP_TERMINAL:
        if (command->has_terminal)
            result = ssh_channel_request_pty_size(far, command->terminal, command->columns,
                                                  command->rows);
        break;
    default:
        command_note_sending(command);
        return request_start(command);
    }
    return result == SSH_AGAIN ? SSH_AGAIN : SSH_OK;
}

static void start_at_origin(struct command *command)
{
    struct connection *connection = command->connection;
    if (!origin_is_ready(connection))
        return;
    if (command->step == STEP_LOGIN && connection->origin.session) {
        if (!origin_check_host_key(connection, command->exchange->policy))
            return;
        channel_open(&command->far, &connection->origin);
        command->step = STEP_OPEN;
    }
    int result = SSH_OK;
    while (command->far.handle && command->step < STEP_RUNNING &&
           (result = take_step(command)) == SSH_OK)
        command->step++;
    if (result == SSH_ERROR || !command->far.handle)
        exchange_refuse(command->exchange, REFUSAL_CONNECT_FAILED, "the server would not start it");
}

static void pass_up(struct command *command)
{
    struct channel *near = &command->near;
    struct buffer *input = &near->input[DATA];
    channel_read(near);
    buffer_clear(&near->input[ERRORS]);
    if (command->exchange && command->step == STEP_RUNNING && command->git.is_push &&
        !command->is_pushing && !command->has_sent_all && buffer_length(input)) {
        http_close(&command->client_end, (struct failure){0});
        command->is_pushing = true;
        command->has_ended = false;
        command_begin_exchange(command);
    }
    if (!command->exchange || command->client_end.paused || command->has_sent_all ||
        command->step != STEP_RUNNING)
        return;
    if (buffer_length(input)) {
        http_send_data(&command->client_end, buffer_slice(input));
        buffer_consume(input, buffer_length(input));
        woken(command);
    }
    if (command->exchange && (near->has_eof || git_push_has_ended(command->exchange))) {
        command->has_sent_all = true;
        http_send_finish(&command->client_end, &(struct http_fields){0});
    }
}

static void pass_down(struct command *command)
{
    struct channel *far = &command->far;
    struct http_end *end = &command->origin_end;
    if (!command->has_replied) {
        command->has_replied = true;
        http_send_head(end, &(struct http_head){
                                .status = 200, .has_body = true, .length = HTTP_LENGTH_UNKNOWN});
    }
    if (far->handle && command->is_resized)
        ssh_channel_change_pty_size(far->handle, command->columns, command->rows);
    if (far->handle && command->signal[0])
        ssh_channel_request_send_signal(far->handle, command->signal);
    command->is_resized = false;
    command->signal[0] = '\0';
    if (end->paused)
        return;

    channel_read(far);
    http_send_data(end, buffer_slice(&far->input[DATA]));
    buffer_append(&command->near.output[ERRORS], buffer_slice(&far->input[ERRORS]));
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        buffer_consume(&far->input[stream], buffer_length(&far->input[stream]));
    command->near.wants_eof = far->has_eof;
    if (far->has_close) {
        http_send_finish(end, &(struct http_fields){0});
        http_close(end, (struct failure){0});
    } else if (!far->handle) {
        http_close(end, failure_of(REFUSAL_CONNECT_FAILED, SERVER_HAS_GONE));
    }
}

/* The channel stays, and counts, until the client has closed it too. */
static void close_near(struct command *command)
{
    ssh_channel near = command->near.handle;
    command->has_closed = true;
    if (command->exit_status >= 0)
        ssh_channel_request_send_exit_status(near, command->exit_status);
    else if (command->exit_signal[0])
        ssh_channel_request_send_exit_signal(near, command->exit_signal, false, "", "");
    ssh_channel_close(near);
}

static void cut_off(struct command *command, struct failure failure)
{
    if (command->exchange) {
        exchange_end(command->exchange, failure);
    } else if (command->kind && !command->has_ended) {
        explain(command, failure);
        command->has_ended = true;
    }
}

void command_advance(struct command *command)
{
    if (command->near.has_close) {
        command_free(command);
        return;
    }
    if (!command->connection->session)
        cut_off(command, command->connection->failure);
    else if (command->kind && signing_is_served(command->connection))
        signing_advance(command);
    else if (command->kind && !command->exchange && !command->has_ended)
        command_begin_exchange(command);
    if (command->exchange && command->origin_end.peer && command->step != STEP_RUNNING)
        start_at_origin(command);
    pass_up(command);
    if (command->origin_end.peer && command->step == STEP_RUNNING)
        pass_down(command);
    if (command->has_ended)
        channel_close(&command->far);
    else if (command->step == STEP_RUNNING)
        http_set_full(&command->origin_end, channel_write(&command->far) > BACKLOG_LIMIT);

    size_t left = channel_write(&command->near);
    http_set_full(&command->client_end, left > BACKLOG_LIMIT);
    if (command->has_ended && !left && !command->has_closed)
        close_near(command);
}
