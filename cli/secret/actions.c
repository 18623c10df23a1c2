#include "cli/secret/actions.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/secret/dotenv.h"
#include "credentials/pasted_key.h"
#include "credentials/store/prompt.h"
#include "credentials/store/store.h"
#include "credentials/store/update.h"
#include "lib/base/file.h"

bool action_init(const struct secret_request *request, struct error *error)
{
    bool existed = false;
    if (!store_create(request->state_folder, request->key_source, slice_of(request->credential),
                      &existed, error))
        return false;
    return !existed || error_set(error, "%s/store already exists, and its key cannot be changed",
                                 request->state_folder);
}

static bool save(const char *state_folder, struct store_change *changes, size_t count,
                 struct error *error)
{
    bool existed = false;
    if (!store_create(state_folder, STORE_KEY_FILE, SLICE(""), &existed, error))
        return false;
    SCOPED_DESCRIPTOR key = store_open_key(state_folder, error);
    return key >= 0 && store_write_entries(state_folder, key, changes, count, error);
}

static void print_change(const struct store_change *change)
{
    (void)printf("%s %.*s\n", change->replaced ? "replaced" : "stored", SLICE_PRINT(change->name));
}

/* Unlike descriptor_read_all(), from the current offset: a script may have read a part already. */
static bool read_standard_input(size_t limit, struct buffer *text, struct error *error)
{
    while (buffer_length(text) <= limit) {
        ssize_t count = read(STDIN_FILENO, buffer_reserve(text, BUFSIZ), BUFSIZ);
        if (count <= 0)
            return count == 0 || error_system(error, "cannot read standard input");
        buffer_commit(text, (size_t)count);
    }
    return error_set(error, "standard input is longer than %zu bytes", limit);
}

static bool read_value(const char *name, struct buffer *value, struct error *error)
{
    if (isatty(STDIN_FILENO)) {
        SCOPED_STRING question = format_string("Value of %s (hidden): ", name);
        return prompt_hidden(question, STORE_VALUE_LIMIT, value, error);
    }
    return read_standard_input(DOTENV_LIMIT, value, error);
}

/* Only JSON and PEM have several lines. Anything else is a key that was wrapped, or two. */
static bool check_pasted(const struct store_change *change, struct error *error)
{
    struct slice value = change->value;
    const char *doubt = pasted_key_doubt(value, change->name);
    if (slice_has(value, '\n') && !slice_starts_with(value, SLICE("{")) &&
        slice_search(value, SLICE("-----BEGIN ")) == value.length)
        doubt = "it has several lines, and is neither PEM nor JSON; give the key on one line";
    return !doubt || error_set(error,
                               "the value is not stored: %s, or use `secret set --verbatim` if "
                               "all of it is meant",
                               doubt);
}

bool action_set(const struct secret_request *request, struct error *error)
{
    SCOPED(buffer_free) struct buffer value = {0};
    if (!read_value(request->operand, &value, error))
        return false;
    struct store_change change = {slice_of(request->operand),
                                  .value = pasted_key_trim(buffer_slice(&value))};
    if (!store_check_value(change.value, error) ||
        (!request->is_verbatim && !check_pasted(&change, error)) ||
        !save(request->state_folder, &change, 1, error))
        return false;
    print_change(&change);
    return true;
}

bool action_store(const char *state_folder, const char *name, struct slice value,
                  struct error *error)
{
    struct store_change change = {slice_of(name), .value = pasted_key_trim(value)};
    return store_check_value(change.value, error) && check_pasted(&change, error) &&
           save(state_folder, &change, 1, error);
}

bool action_list(const struct secret_request *request, struct error *error)
{
    SCOPED(store_snapshot_free) struct store_snapshot snapshot = {0};
    if (!store_snapshot_take(request->state_folder, &snapshot, error))
        return false;
    for (size_t i = 0; i < snapshot.contents.count; i++)
        (void)printf("%.*s\n", SLICE_PRINT(snapshot.contents.entries[i].name));
    return true;
}

bool action_remove(const struct secret_request *request, struct error *error)
{
    return store_remove_entry(request->state_folder, slice_of(request->operand), error);
}

/* Null for an entry that is imported. The last of a name counts, as in a shell. */
static const char *reason_to_skip(const struct dotenv *dotenv, size_t index)
{
    for (size_t later = index + 1; later < dotenv->count; later++) {
        if (slice_equal(dotenv->entries[later].name, dotenv->entries[index].name))
            return "set again further down";
    }
    const struct dotenv_entry *entry = &dotenv->entries[index];
    struct slice value = pasted_key_trim(entry->value);
    if (entry->doubt)
        return entry->doubt;
    return value.length ? pasted_key_doubt(value, entry->name) : "empty";
}

static bool choose_changes(const struct dotenv *dotenv, struct store_change *changes, size_t *count,
                           struct error *error)
{
    for (size_t i = 0; i < dotenv->count; i++) {
        const struct dotenv_entry *entry = &dotenv->entries[i];
        if (reason_to_skip(dotenv, i))
            continue;
        struct slice value = pasted_key_trim(entry->value);
        if (!store_check_value(value, error))
            return error_wrap(error, "line %zu", entry->line);
        changes[(*count)++] = (struct store_change){entry->name, .value = value};
    }
    for (size_t i = dotenv->count; *count == 0 && i-- > 0;) {
        if (dotenv->entries[i].value.length)
            return error_set(error, "no name has a value to store; line %zu: %s",
                             dotenv->entries[i].line, reason_to_skip(dotenv, i));
    }
    return *count > 0 || error_set(error, "no name has a value");
}

static void print_import(const struct dotenv *dotenv, const struct store_change *changes)
{
    for (size_t i = 0; i < dotenv->count; i++) {
        const struct dotenv_entry *entry = &dotenv->entries[i];
        const char *reason = reason_to_skip(dotenv, i);
        if (reason)
            (void)printf("skipped %.*s on line %zu: %s\n", SLICE_PRINT(entry->name), entry->line,
                         reason);
        else
            print_change(changes++);
    }
}

bool action_import(const struct secret_request *request, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    bool is_read = strcmp(request->operand, "-") == 0
                       ? read_standard_input(DOTENV_LIMIT, &text, error)
                       : file_read(request->operand, DOTENV_LIMIT, &text, error);
    if (!is_read)
        return false;

    SCOPED(dotenv_free) struct dotenv dotenv = {0};
    bool is_parsed = dotenv_parse(buffer_slice(&text), &dotenv, error);
    struct store_change *changes = arena_array(&dotenv.arena, dotenv.count + 1, sizeof *changes);
    size_t count = 0;
    if (!is_parsed || !choose_changes(&dotenv, changes, &count, error))
        return error_wrap(error, "nothing imported from %s", request->operand);
    if (!save(request->state_folder, changes, count, error))
        return false;
    print_import(&dotenv, changes);
    return true;
}
