#include "sandbox/workspace/git/values.h"

#include <unistd.h>

#include "lib/base/encoding.h"
#include "sandbox/files/path.h"

/* Adds to the end of the name's text, which for most names has only one part. */
static void add(struct values *values, struct slice name, struct slice text, struct slice ending)
{
    struct value *value = table_get(&values->by_name, name);
    if (!value) {
        value = arena_array(&values->arena, 1, sizeof *value);
        name = arena_copy(&values->arena, name);
        value->name = name.data;
        table_put(&values->by_name, name, value);
        *(values->last ? &values->last->next : &values->first) = value;
        values->last = value;
    }
    SCOPED(buffer_free) struct buffer whole = {0};
    buffer_append(&whole, value->text);
    buffer_append(&whole, text);
    buffer_append(&whole, ending);
    value->text = arena_copy(&values->arena, buffer_slice(&whole));
}

static bool read_head(const struct git *git, struct values *values, struct error *error)
{
    SCOPED(buffer_free) struct buffer output = {0};
    struct slice none = {0};
    if (git_run(git, GIT_WORDS("symbolic-ref", "HEAD"), none, &output, error))
        add(values, SLICE("HEAD"), SLICE(SYMBOLIC_PREFIX), none);
    else if (!git_run(git, GIT_WORDS("rev-parse", "--verify", "HEAD^{commit}"), none, &output,
                      error))
        buffer_clear(&output);
    struct slice line = buffer_slice(&output);
    add(values, SLICE("HEAD"), slice_before(line, '\n'), none);
    return line.length > 0;
}

static void parse_refs(struct slice rest, struct values *values)
{
    for (struct slice line, name, id, target; slice_next(&rest, '\n', &line);) {
        slice_cut(line, ' ', &name, &line);
        slice_cut(line, ' ', &id, &target);
        if (!slice_is(name, "refs/stash"))
            add(values, name, target.length ? SLICE(SYMBOLIC_PREFIX) : id, target);
    }
}

static void parse_stashes(struct slice rest, struct values *values)
{
    for (size_t end = rest.length; end > 0;) {
        const char *before = end > 1 ? memrchr(rest.data, '\0', end - 1) : NULL;
        size_t start = before ? (size_t)(before + 1 - rest.data) : 0;
        struct slice id;
        struct slice message;
        slice_cut(slice_bytes(rest.data + start, end - 1 - start), ' ', &id, &message);
        if (!table_get(&values->by_name, id))
            add(values, id, message.length ? message : SLICE("stash"), (struct slice){0});
        end = start;
    }
}

static void parse_index(struct slice rest, struct values *values)
{
    for (struct slice entry, fields, name; slice_next(&rest, '\0', &entry);) {
        slice_cut(entry, '\t', &fields, &name);
        add(values, name, fields, SLICE("\n"));
    }
}

/* Joining a key's values takes time by the square of their number, so that is limited. */
static bool parse_settings(struct slice rest, struct values *values, struct error *error)
{
    enum {
        SETTING_SIZE_LIMIT = 16 * 1024
    };
    for (struct slice entry, key, text; slice_next(&rest, '\0', &entry);) {
        bool has_value = slice_cut(entry, '\n', &key, &text);
        add(values, key, has_value ? text : SLICE("true"), SLICE("\0"));
        const struct value *value = table_get(&values->by_name, key);
        if (value->text.length > SETTING_SIZE_LIMIT)
            return error_set(error, "a setting is longer than %d bytes", SETTING_SIZE_LIMIT);
    }
    return true;
}

struct git git_for(enum change_kind kind, const char *path, struct arena *arena)
{
    size_t length = kind == CHANGE_SETTING ? (size_t)(path_name(path) - 1 - path) : strlen(path);
    return (struct git){.folder = arena_copy(arena, slice_bytes(path, length)).data};
}

bool values_read(enum change_kind kind, const char *path, struct values *values,
                 struct error *error)
{
    const char *const *const commands[CHANGE_KIND_COUNT] = {
        [CHANGE_REF] = GIT_WORDS("for-each-ref", "--format=%(refname) %(objectname) %(symref)"),
        [CHANGE_STASH] = GIT_WORDS("stash", "list", "-z", "--format=%H %gs"),
        [CHANGE_INDEX] = GIT_WORDS("ls-files", "-z", "-t", "--stage"),
        [CHANGE_SETTING] = GIT_WORDS("config", "--file", path, "--no-includes", "-z", "--list"),
    };
    if (kind == CHANGE_SETTING && access(path, F_OK) < 0)
        return true;
    struct git git = git_for(kind, path, &values->arena);
    SCOPED(buffer_free) struct buffer output = {0};
    bool ok = git_run(&git, commands[kind], (struct slice){0}, &output, error);
    if (ok && kind == CHANGE_REF) {
        parse_refs(buffer_slice(&output), values);
        ok = read_head(&git, values, error);
    } else if (ok && kind == CHANGE_STASH) {
        parse_stashes(buffer_slice(&output), values);
    } else if (ok && kind == CHANGE_INDEX) {
        parse_index(buffer_slice(&output), values);
    } else if (ok) {
        ok = parse_settings(buffer_slice(&output), values, error);
    }
    return ok;
}

struct slice values_get(const struct values *values, const char *name)
{
    const struct value *value = table_get(&values->by_name, slice_of(name));
    return value ? value->text : (struct slice){0};
}

void values_free(struct values *values)
{
    table_free(&values->by_name);
    arena_free(&values->arena);
    *values = (struct values){0};
}

bool is_object_id(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (hex_digit_value(text.data[i]) < 0)
            return false;
    }
    return text.length == 40 || text.length == 64;
}

struct slice symbolic_target(struct slice value)
{
    return slice_starts_with(value, SLICE(SYMBOLIC_PREFIX))
               ? slice_drop(value, strlen(SYMBOLIC_PREFIX))
               : (struct slice){0};
}
