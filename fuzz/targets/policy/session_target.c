/* An ssh:// or postgres:// rule. Its canonical text means the same, and holds no password. */
#include "policy/session_target.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(buffer_free) struct buffer password = {0};
    struct session_target target;
    struct session_target again;
    struct error error;
    bool has_password = postgres_password_of(text, &password);
    if (!session_protocol_of(text) || !session_target_parse(text, &arena, &target, &error))
        return 0;
    PROPERTY(target.protocol == SESSION_SSH || !has_password);
    PROPERTY(session_target_parse(target.text, &arena, &again, &error));
    PROPERTY(session_target_like(&again, &target) && slice_equal(again.text, target.text));
    return 0;
}
