#include "sandbox/files/pem.h"

#include <openssl/evp.h>

#include "lib/base/memory.h"

/* Moves past the next `marker`, and gives what came before it. */
static bool take_until(struct slice *rest, struct slice marker, struct slice *before)
{
    size_t at = slice_search(*rest, marker);
    bool found = at < rest->length;
    *before = slice_take(*rest, at);
    *rest = slice_drop(*rest, at + marker.length);
    return found;
}

/* RFC 7468 section 2. PEM_read_bio() and decode_base64() each take several times as long. */
static bool decode_lines(struct slice lines, struct buffer *der)
{
    SCOPED(buffer_free) struct buffer joined = {0};
    buffer_reserve(&joined, lines.length);
    for (struct slice line; slice_next(&lines, '\n', &line);)
        buffer_append(&joined, slice_trim(slice_before(line, '\r')));
    struct slice digits = buffer_slice(&joined);
    int padding = slice_ends_with(digits, SLICE("=")) + slice_ends_with(digits, SLICE("=="));
    int length = EVP_DecodeBlock((unsigned char *)buffer_reserve(der, digits.length),
                                 (const unsigned char *)digits.data, (int)digits.length);
    if (length > padding)
        buffer_commit(der, (size_t)(length - padding));
    return length > padding;
}

bool pem_next_certificate(struct slice *rest, struct buffer *der)
{
    struct slice lines;
    while (take_until(rest, SLICE("-----BEGIN CERTIFICATE-----"), &lines) &&
           take_until(rest, SLICE("-----END CERTIFICATE-----"), &lines)) {
        buffer_clear(der);
        if (decode_lines(lines, der))
            return true;
    }
    return false;
}
