/* Text encodings. Each function adds its result to `output`. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Text that is safe on a terminal or in a log line. Control characters, invisible and bidirectional
 * characters, and bytes that are not UTF-8 become \xNN.
 */
void encode_printable(struct buffer *output, struct slice text);

/* Stricter, for columns: every byte but printable ASCII becomes \xNN, and so do those in `also`. */
void encode_ascii(struct buffer *output, struct slice text, struct slice also);

/* A JSON string with its quotes, in ASCII. A byte that is not UTF-8 becomes U+FFFD. */
void encode_json_string(struct buffer *output, struct slice text);

/* In single quotes, as one word for a POSIX shell. */
void encode_shell_word(struct buffer *output, struct slice text);

/* Lower case. */
void encode_hex(struct buffer *output, struct slice bytes);

/* RFC 4648 section 4, padded. */
void encode_base64(struct buffer *output, struct slice bytes);
/* Padding is optional. Adds nothing if the text is not base64. */
MUST_CHECK bool decode_base64(struct buffer *output, struct slice text);

/* Escapes all but the unreserved characters of RFC 3986, in upper-case hex. */
void encode_percent(struct buffer *output, struct slice bytes);
/* A % without two hex digits stays as it is. In forms and queries, + may stand for a space. */
void decode_percent(struct buffer *output, struct slice text, bool plus_is_space);

/* RFC 3629. */
bool text_is_utf8(struct slice text);

/* The value of a hex digit, or -1. */
int hex_digit_value(char digit);
