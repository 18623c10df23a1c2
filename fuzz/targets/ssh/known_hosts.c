/* A key is known only from a line that has it, and no other line undoes its revocation. */
#include "ssh/known_hosts.h"
#include "fuzz/fuzz.h"
#include "lib/base/memory.h"

#define TYPE "ssh-ed25519"
#define KEY "AAAA"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct destination server;
    PROPERTY(!destination_parse(SCHEME_TCP, SLICE("git.example.com:22"), &server));
    struct slice text = fuzz_input(data, size);
    enum host_key_status status = known_hosts_check(text, &server, SLICE(TYPE), SLICE(KEY));
    if (status == HOST_KEY_KNOWN)
        PROPERTY(slice_contains(text, TYPE) && slice_contains(text, KEY));

    SCOPED(buffer_free) struct buffer more = {0};
    buffer_append(&more, text);
    buffer_append(&more, SLICE("\ngit.example.com " TYPE " " KEY "\n"));
    PROPERTY(known_hosts_check(buffer_slice(&more), &server, SLICE(TYPE), SLICE(KEY)) ==
             (status == HOST_KEY_REVOKED ? HOST_KEY_REVOKED : HOST_KEY_KNOWN));
    buffer_append(&more, SLICE("@revoked * " TYPE " " KEY));
    PROPERTY(known_hosts_check(buffer_slice(&more), &server, SLICE(TYPE), SLICE(KEY)) ==
             HOST_KEY_REVOKED);
    return 0;
}
