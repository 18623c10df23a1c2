#include "sandbox/files/trust.h"

#include "lib/base/memory.h"

const char *const trust_variables[] = {
    "SSL_CERT_FILE", /* OpenSSL, Go, uv, httpx */
    "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",    "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
    "PIP_CERT",       "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
};
const size_t trust_variable_count = COUNT_OF(trust_variables);
