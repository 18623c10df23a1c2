#include "postgres/password.h"

#include <stringprep.h>

#include "lib/base/encoding.h"
#include "policy/session_target.h"

enum {
    GROWTH = 12, /* no text gets this many times longer in NFKC */
};

bool password_extract(struct slice value, struct buffer *password)
{
    if (session_protocol_of(value) != SESSION_POSTGRES) {
        buffer_append(password, value);
        return true;
    }
    struct slice login;
    struct slice user;
    struct slice rest = slice_drop(value, slice_find(value, ':') + 3);
    if (slice_cut(rest, '@', &login, &rest) && slice_cut(login, ':', &user, &login))
        decode_percent(password, login, false);
    return buffer_length(password) && !slice_has(buffer_slice(password), '\0');
}

void password_prepare(struct slice password, struct buffer *prepared)
{
    SCOPED(buffer_free) struct buffer space = {0};
    size_t size = GROWTH * password.length + 1;
    char *text = buffer_reserve(&space, size);
    buffer_commit(&space, size);
    slice_to_string(password, text, size);
    bool is_prepared = text_is_utf8(password) && stringprep(text, size, STRINGPREP_NO_UNASSIGNED,
                                                            stringprep_saslprep) == STRINGPREP_OK;
    buffer_append(prepared, is_prepared && text[0] ? slice_of(text) : password);
}
