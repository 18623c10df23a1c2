#include "ipc/mint.h"

#include "lib/base/reader.h"

void mint_request_encode(const struct mint_request *request, struct buffer *output)
{
    buffer_put_string(output, destination_host(&request->name));
    buffer_put_string(output, request->public_key);
}

bool mint_request_decode(struct slice input, struct mint_request *request)
{
    struct reader reader = reader_of(input);
    struct slice host = reader_string(&reader);
    request->public_key = reader_string(&reader);
    return reader_done(&reader) &&
           destination_parse(SCHEME_HTTPS, host, &request->name) == REFUSAL_NONE;
}

void mint_answer_encode(const struct mint_answer *answer, struct buffer *output)
{
    buffer_put_u32(output, answer->cost);
    buffer_put_string(output, answer->certificates);
}

bool mint_answer_decode(struct slice input, struct mint_answer *answer)
{
    struct reader reader = reader_of(input);
    answer->cost = reader_u32(&reader);
    answer->certificates = reader_string(&reader);
    return reader_done(&reader);
}
