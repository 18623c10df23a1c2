/* Finds the server name in a TLS ClientHello, before any TLS state exists. No I/O. */
#pragma once

#include "lib/base/slice.h"

/* Of input, record headers included. A longer hello is malformed. */
#define CLIENT_HELLO_LIMIT ((size_t)32 * 1024)

enum client_hello_result {
    CLIENT_HELLO_INCOMPLETE,
    CLIENT_HELLO_COMPLETE,
    CLIENT_HELLO_MALFORMED,
};

struct client_hello {
    size_t server_name_length; /* 0 without SNI */
    char server_name[255];     /* as it was sent: not checked, and not NUL-terminated */
    bool hides_name;           /* it offers ECH or ESNI, so the server may go by another name */
};

/* `input` is all that the client has sent. The hello may span records. */
enum client_hello_result client_hello_parse(struct slice input, struct client_hello *hello);
