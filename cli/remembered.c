#include "cli/remembered.h"

#include <errno.h>
#include <unistd.h>

#include "config/document.h"
#include "config/policy.h"
#include "config/state.h"
#include "sandbox/files/path.h"

static char *locate(const char *state, const char *folder)
{
    SCOPED_STRING place = path_in_state(state, "policies", folder);
    return format_string("%s/policy.yaml", place);
}

char *remembered_find(void)
{
    struct error ignored;
    struct stat status;
    SCOPED_STRING state = NULL;
    SCOPED_STRING here = getcwd(NULL, 0);
    char *path = here && state_folder_find(&state, &ignored) && state ? locate(state, here) : NULL;
    /* One that cannot be read may hold deny rules, so loading it has to fail. */
    if (path && lstat(path, &status) < 0 && errno == ENOENT)
        string_free(&path);
    return path;
}

bool remembered_declines(struct slice text, const char *preset)
{
    for (struct slice line; slice_next(&text, '\n', &line);) {
        line = slice_trim(line);
        struct slice item = slice_trim(slice_drop(line, 1));
        struct slice name = slice_before(slice_before(slice_trim(slice_drop(item, 1)), ' '), '=');
        if (slice_starts_with(line, SLICE("#")) && slice_starts_with(item, SLICE("-")) &&
            slice_is(name, preset))
            return true;
    }
    return false;
}

static void write_new(struct buffer *text, const char *folder)
{
    buffer_append(text, SLICE("# The policy of `keyhole run` in "));
    /* YAML has line breaks outside ASCII too, and an agent may have named the folder. */
    for (const char *c = folder; *c; c++)
        buffer_put_u8(text, *c >= ' ' && *c <= '~' ? (uint8_t)*c : '?');
    buffer_append(text, SLICE("\n# Edit it freely, or remove it to be asked again.\n"
                              "version: 1\n"
                              "\n"
                              "# A preset in a comment is not proposed again.\n"
                              "presets:\n"));
}

/* Where the text goes on after "presets:" at the start of a line; 0 if it has none. */
static size_t find_presets(struct slice text)
{
    const struct slice key = SLICE("\npresets:");
    size_t at = slice_search(text, key);
    if (slice_starts_with(text, slice_drop(key, 1)))
        return key.length - 1;
    return at < text.length ? at + key.length : 0;
}

/* That of the first item of a list in block form. */
static struct slice find_indentation(struct slice list)
{
    for (struct slice line; slice_next(&list, '\n', &line);) {
        struct slice bare = slice_trim(line);
        if (slice_starts_with(bare, SLICE("-")))
            return slice_before(line, '-');
        if (bare.length && bare.data[0] != '#')
            break;
    }
    return SLICE("  ");
}

static void insert(struct slice text, const struct words *accepted, const struct words *declined,
                   struct buffer *output)
{
    size_t at = find_presets(text);
    struct slice rest = at ? slice_drop(text, at) : SLICE("");
    bool is_flow = slice_starts_with(slice_trim(rest), SLICE("["));
    rest = slice_drop(rest, is_flow ? slice_find(rest, '[') + 1 : slice_find(rest, '\n'));
    buffer_append(output, slice_take(text, text.length - rest.length));
    if (!at)
        buffer_append(output, SLICE("\npresets:"));

    struct slice indentation = is_flow ? SLICE("") : find_indentation(rest);
    for (size_t i = 0; i < accepted->count; i++) {
        if (is_flow)
            buffer_printf(output, "\"%s\", ", accepted->items[i]);
        else
            buffer_printf(output, "\n%.*s- %s", SLICE_PRINT(indentation), accepted->items[i]);
    }
    if (is_flow) {
        buffer_append(output, rest);
        rest = SLICE("");
    }
    for (size_t i = 0; i < declined->count; i++)
        buffer_printf(output, "\n%.*s# - %s", SLICE_PRINT(indentation), declined->items[i]);
    buffer_append(output, rest.length ? rest : SLICE("\n"));
}

static bool is_yaml(const char *path, struct slice text)
{
    SCOPED(arena_free) struct arena nodes = {0};
    struct error ignored;
    return document_parse(path, text, &nodes, &ignored) != NULL;
}

char *remembered_add(const struct words *accepted, const struct words *declined,
                     struct error *error)
{
    SCOPED_STRING here = getcwd(NULL, 0);
    if (!here)
        error_format_system(error, "cannot find the working folder");
    SCOPED_STRING state = here ? state_folder(error) : NULL;
    if (!state)
        return NULL;
    SCOPED_STRING path = locate(state, here);
    SCOPED_STRING folder = path_parent(path);
    SCOPED(buffer_free) struct buffer old = {0};
    SCOPED(buffer_free) struct buffer text = {0};
    if (!file_read(path, POLICY_FILE_LIMIT, &old, error)) {
        if (errno != ENOENT)
            return NULL;
        write_new(&old, here);
    }
    insert(buffer_slice(&old), accepted, declined, &text);
    bool ok = (is_yaml(path, buffer_slice(&text)) && !path_is_link(path)) ||
              error_set(error, "cannot edit %s; add the presets to it yourself", path);
    ok = ok && folder_make(folder, error) && file_replace(path, buffer_slice(&text), 0600, error);
    return ok ? copy_string(path) : NULL;
}
