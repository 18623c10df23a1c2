/*
 * The methods that a rule may name. They are a closed list so that a misspelt one is an error: in a
 * deny rule it would otherwise deny nothing. A rule that names none covers unlisted methods too.
 */
#pragma once

#include "lib/base/buffer.h"

/* One bit per method. */
typedef uint32_t method_set;

enum {
    METHOD_GET = 1 << 0,
    METHOD_HEAD = 1 << 1,
    METHOD_WEBSOCKET = 1 << 19, /* no method of HTTP: a GET that asks for that upgrade */
    METHODS_THAT_READ = METHOD_GET | METHOD_HEAD | METHOD_WEBSOCKET,
};

/* Empty if the method is not listed. Methods are case-sensitive (RFC 9110 section 9.1). */
method_set method_find(struct slice name);
/* The same, ignoring case, as some servers do. */
method_set method_find_fold(struct slice name);

/* Adds the names, with commas between them. */
void method_set_write(method_set methods, struct buffer *output);

/* The reply to TRACE, and to its twin in IIS, is the request itself (RFC 9110 section 9.3.8). */
bool method_is_echoed(struct slice method);
