/* How clients come to trust our CA. */
#pragma once

#include <stddef.h>

/* Where a sandbox finds our CA followed by the system's roots, and our CA alone. */
#define TRUST_BUNDLE_PATH "/.keyhole/bundle.pem"
#define TRUST_AUTHORITY_PATH "/.keyhole/ca.pem"

/* The environment variables that each name a PEM file of trusted certificates. */
extern const char *const trust_variables[];
extern const size_t trust_variable_count;
