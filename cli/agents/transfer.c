#include "cli/agents/transfer.h"

#include <sodium.h>
#include <stdio.h>

#include "lib/base/encoding.h"
#include "sandbox/files/client_files.h"
#include "sandbox/workspace/tree.h"

/* In the home, so that they go when it does. A sandbox that forges them misleads only itself. */
#define RECORDS "/.local/state/keyhole-copies/%s.json"

enum {
    RECORDS_VERSION = 1,
    BYTE_LIMIT = 128 << 20,
};

void transfer_begin(struct transfer *transfer, const char *name)
{
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED_JSON root = transfer_read(transfer, PATH(RECORDS, name), &text)
                           ? json_parse_object(buffer_slice(&text))
                           : NULL;
    bool is_known = json_integer_value(json_object_get(root, "version")) == RECORDS_VERSION;
    transfer->before = is_known ? json_incref(json_object_get(root, "records")) : NULL;
    transfer->now = json_object();
    transfer->names_left = COPY_NAME_LIMIT;
    transfer->bytes_left = BYTE_LIMIT;
    transfer->compared_bytes_left = BYTE_LIMIT;
}

void transfer_end(struct transfer *transfer, const char *name)
{
    if (json_object_size(transfer->now) + json_object_size(transfer->before) &&
        !json_equal(transfer->before, transfer->now)) {
        SCOPED_JSON root =
            json_pack("{sisO}", "version", RECORDS_VERSION, "records", transfer->now);
        SCOPED_STRING text = json_dumps(root, JSON_COMPACT);
        transfer_write(transfer, PATH(RECORDS, name), slice_of(text));
    }
    json_decref(transfer->before);
    json_decref(transfer->now);
}

const char *transfer_recall(const struct transfer *transfer, const char *key)
{
    return json_string_value(json_object_get(transfer->before, key));
}

void transfer_record(struct transfer *transfer, const char *key, const char *value)
{
    json_object_set_new(transfer->now, key, json_string(value));
}

void transfer_warn(struct transfer *transfer, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    SCOPED_STRING key = transfer_digest(buffer_slice(&text));
    if (!transfer_recall(transfer, key) && !json_object_get(transfer->now, key))
        report("%s", buffer_string(&text));
    transfer_record(transfer, key, "reported");
}

char *transfer_digest(struct slice contents)
{
    uint8_t digest[crypto_generichash_BYTES_MIN];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)contents.data, contents.length, NULL,
                       0);
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_bytes(digest, sizeof digest));
    return copy_string(buffer_string(&text));
}

bool transfer_read(const struct transfer *transfer, const char *inside, struct buffer *contents)
{
    struct error ignored;
    mode_t type = tree_type(transfer->home, inside);
    return !type || (type == S_IFREG &&
                     tree_read(transfer->home, inside, SETTINGS_FILE_LIMIT, contents, &ignored));
}

bool transfer_write(struct transfer *transfer, const char *inside, struct slice contents)
{
    struct error error;
    if (client_file_write(transfer->home, slice_of(inside + 1), contents, 0700, &error))
        return true;
    transfer_warn(transfer, "some of your agent's settings are not in the sandbox's home, %s: %s",
                  view_find_home(transfer->view)->source, error.message);
    return false;
}
