/* A trust store for Java, which reads no PEM. */
#pragma once

#include "lib/base/buffer.h"

/*
 * Adds a JKS file in which each certificate of a PEM bundle is trusted. Every JVM reads that
 * format, whatever type it expects. The password is the customary "changeit".
 */
MUST_CHECK bool java_store_make(struct slice bundle_pem, struct buffer *store, struct error *error);
