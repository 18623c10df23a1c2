/* An http_end that keeps what it is sent. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/end.h"

struct recorder {
    struct http_end end;
    size_t heads;
    struct buffer body;
    bool finished;
    bool closed;
    enum refusal refusal;
};

static inline struct recorder *recorder_of(struct http_end *end)
{
    return CONTAINER_OF(end, struct recorder, end);
}

static inline void record_head(struct http_end *end, struct http_head *head)
{
    (void)head;
    recorder_of(end)->heads++;
}

static inline void record_data(struct http_end *end, struct slice data)
{
    buffer_append(&recorder_of(end)->body, data);
}

static inline void record_finish(struct http_end *end, struct http_fields *trailers)
{
    (void)trailers;
    recorder_of(end)->finished = true;
}

static inline void record_flow(struct http_end *end)
{
    (void)end;
}

static inline void record_closed(struct http_end *end, struct failure failure)
{
    recorder_of(end)->closed = true;
    recorder_of(end)->refusal = failure.refusal;
}

static inline struct recorder recorder_new(void)
{
    static const struct http_handlers handlers = {record_head, record_data, record_finish,
                                                  record_flow, record_closed};
    return (struct recorder){.end.handlers = &handlers};
}
