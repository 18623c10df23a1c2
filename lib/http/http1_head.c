#include "lib/http/http1_head.h"

enum {
    /* Each option is compared with every field, so their number must not be the sender's choice. */
    CONNECTION_OPTION_LIMIT = 32,
};

/* What the fields say about the message and its connection. */
struct survey {
    size_t hosts;
    size_t lengths;
    size_t codings;
    size_t proxy_authorizations;
    struct slice host;
    struct slice length;
    struct slice coding;
    struct slice proxy_credentials;
    bool says_close;
    bool says_keep_alive;
    bool says_upgrade;
    bool names_websocket;
    bool wants_trailers;
    size_t option_count;
    struct slice options[CONNECTION_OPTION_LIMIT];
};

/* llhttp also takes HTTP/0.9, HTTP/2.0, RTSP and ICE. */
static bool read_version(struct slice version, struct http1_event *event)
{
    event->is_version_1_0 = slice_is(version, "HTTP/1.0");
    return event->is_version_1_0 || slice_is(version, "HTTP/1.1");
}

/* RFC 9112 section 3. */
static const char *read_request_line(struct slice line, struct http1_event *event)
{
    struct http_head *head = &event->head;
    slice_cut(line, ' ', &head->method, &line);
    slice_cut(line, ' ', &head->target, &line);
    if (head->target.length == 0 || !read_version(line, event))
        return "the first line is not a method, a target and HTTP/1.1 or HTTP/1.0";
    if (head->target.data[0] == '*' && head->target.length > 1)
        return "the target is not valid";
    return NULL;
}

/* RFC 9112 section 4. Servers do leave out the space before an empty reason. */
static const char *read_status_line(struct slice line, struct http1_event *event)
{
    struct slice version;
    struct slice digits;
    uint64_t status = 0;
    slice_cut(line, ' ', &version, &line);
    slice_cut(line, ' ', &digits, &line);
    if (!read_version(version, event))
        return "the version is not HTTP/1.1 or HTTP/1.0";
    if (digits.length != 3 || !slice_to_number(digits, 599, &status) || status < 100)
        return "the status is not from 100 to 599";
    event->head.status = (unsigned)status;
    event->head.reason = slice_trim(line);
    return http_is_field_value(event->head.reason) ? NULL : "the reason has a control character";
}

/* RFC 9110 section 7.6.1. */
static bool survey_options(struct slice list, struct survey *survey)
{
    for (struct slice option; slice_next(&list, ',', &option);) {
        option = slice_trim(option);
        survey->says_upgrade |= slice_equal_fold(option, SLICE("upgrade"));
        if (slice_equal_fold(option, SLICE("close")))
            survey->says_close = true;
        else if (slice_equal_fold(option, SLICE("keep-alive")))
            survey->says_keep_alive = true;
        else if (survey->option_count < CONNECTION_OPTION_LIMIT)
            survey->options[survey->option_count++] = option;
        else
            return false;
    }
    return true;
}

static bool field_says(const struct http_field *field, struct slice name, struct slice value)
{
    return slice_equal_fold(field->name, name) && slice_equal_fold(field->value, value);
}

static const char *survey_fields(const struct http_fields *fields, struct survey *survey)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (field->kind == FIELD_HOST) {
            survey->hosts++;
            survey->host = field->value;
        } else if (field->kind == FIELD_CONTENT_LENGTH) {
            survey->lengths++;
            survey->length = field->value;
        } else if (field->kind == FIELD_TRANSFER_ENCODING) {
            survey->codings++;
            survey->coding = field->value;
        } else if (field->kind == FIELD_HOP_BY_HOP) {
            survey->names_websocket |= field_says(field, SLICE("Upgrade"), SLICE("websocket"));
            survey->wants_trailers |= field_says(field, SLICE("TE"), SLICE("trailers"));
            if (slice_equal_fold(field->name, SLICE("Proxy-Authorization"))) {
                survey->proxy_authorizations++;
                survey->proxy_credentials = field->value;
            }
        } else if (field->kind == FIELD_CONNECTION && !survey_options(field->value, survey)) {
            return "Connection has too many options";
        }
    }
    return NULL;
}

/* RFC 9112 sections 6.1 and 6.3, refusing wherever they leave a choice. */
static const char *read_framing(const struct survey *survey, struct http1_event *event)
{
    event->head.length = HTTP_LENGTH_UNKNOWN;
    if (survey->lengths + survey->codings > 1)
        return "there is more than one Content-Length or Transfer-Encoding";
    if (survey->codings && event->is_version_1_0)
        return "HTTP/1.0 has no Transfer-Encoding";
    if (survey->codings && !slice_equal_fold(survey->coding, SLICE("chunked")))
        return "Transfer-Encoding is not chunked";
    if (survey->lengths && !slice_to_number(survey->length, HTTP_LENGTH_LIMIT, &event->head.length))
        return "Content-Length is not valid";
    return NULL;
}

static const char *finish_request(const struct survey *survey, struct http1_event *event)
{
    struct http_head *head = &event->head;
    bool is_connect = slice_is(head->method, "CONNECT");
    head->authority = survey->host;
    head->has_body = survey->codings || (survey->lengths && head->length > 0);
    head->wants_trailers = survey->wants_trailers;
    if (survey->proxy_authorizations == 1)
        event->proxy_credentials = survey->proxy_credentials;
    /* RFC 6455 section 4.1. Any other upgrade is dropped. */
    head->is_websocket = survey->says_upgrade && survey->names_websocket && !head->has_body &&
                         !event->is_version_1_0 && slice_is(head->method, "GET");
    /* RFC 9112 section 3.2. */
    if (survey->hosts > 1)
        return "there is more than one Host";
    if (survey->hosts == 0 && !event->is_version_1_0 && !is_connect)
        return "there is no Host";
    /* RFC 9110 section 9.3.6. */
    return is_connect && head->has_body ? "CONNECT cannot have a body" : NULL;
}

/* RFC 9112 section 6.3. */
static void finish_reply(const struct survey *survey, bool answers_head, struct http1_event *event)
{
    struct http_head *head = &event->head;
    if (head->status < 200 || head->status == 204)
        head->length = HTTP_LENGTH_UNKNOWN;
    else
        head->has_body = !answers_head && head->status != 304 && head->length != 0;
    if (head->has_body && !survey->lengths && !survey->codings)
        event->keep_alive = false;
}

/* RFC 6455 section 4.2.2. From here on the connection's bytes are the reply's body. */
static const char *finish_switch(const struct survey *survey, bool was_asked,
                                 struct http1_event *event)
{
    if (!was_asked)
        return "the origin switched protocols unasked";
    if (!survey->says_upgrade || !survey->names_websocket || survey->codings)
        return "the origin switched to something other than WebSocket";
    event->head.is_websocket = event->head.has_body = true;
    event->head.length = HTTP_LENGTH_UNKNOWN;
    event->keep_alive = false;
    return NULL;
}

/* Connection cannot take away Host or Content-Length: that would change what the message is. */
static bool is_named_by_connection(const struct http_field *field, const struct survey *survey)
{
    if (field->kind == FIELD_HOST || field->kind == FIELD_CONTENT_LENGTH)
        return false;
    for (size_t i = 0; i < survey->option_count; i++) {
        if (slice_equal_fold(field->name, survey->options[i]))
            return true;
    }
    return false;
}

static void drop_hop_by_hop(struct http_fields *fields, const struct survey *survey)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (!http_field_is_hop_by_hop(field) && !is_named_by_connection(field, survey))
            fields->items[kept++] = *field;
    }
    fields->count = kept;
}

/* What is the same in a request and a reply. */
static const char *read_fields(struct survey *survey, struct http1_event *event, bool *is_chunked)
{
    const char *fault = survey_fields(&event->head.fields, survey);
    if (!fault)
        fault = read_framing(survey, event);
    if (fault)
        return fault;

    /* RFC 9112 section 9.3. */
    event->keep_alive = !survey->says_close && (!event->is_version_1_0 || survey->says_keep_alive);
    *is_chunked = survey->codings > 0;
    drop_hop_by_hop(&event->head.fields, survey);
    return NULL;
}

const char *http1_head_read_request(const struct http1_parser *parser, struct slice start_line,
                                    struct http1_event *event, bool *is_chunked)
{
    (void)parser;
    struct survey survey = {0};
    const char *fault = read_request_line(start_line, event);
    if (!fault)
        fault = read_fields(&survey, event, is_chunked);
    return fault ? fault : finish_request(&survey, event);
}

const char *http1_head_read_reply(const struct http1_parser *parser, struct slice start_line,
                                  struct http1_event *event, bool *is_chunked)
{
    struct survey survey = {0};
    const char *fault = read_status_line(start_line, event);
    if (!fault)
        fault = read_fields(&survey, event, is_chunked);
    if (fault)
        return fault;
    if (event->head.status == 101)
        return finish_switch(&survey, parser->answers_websocket, event);
    finish_reply(&survey, parser->answers_head, event);
    return NULL;
}

bool http1_head_has_userinfo(struct slice start_line)
{
    struct slice method;
    struct slice target;
    slice_cut(start_line, ' ', &method, &target);
    if (slice_starts_with(target, SLICE("/")))
        return false;
    if (!slice_is(method, "CONNECT"))
        target = slice_drop(target, slice_search(target, SLICE("://")) + SLICE("://").length);
    return slice_has(slice_take(target, slice_find(target, '/')), '@');
}
