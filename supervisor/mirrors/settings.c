#include "supervisor/mirrors/settings.h"

#include <jansson.h>

#include "lib/base/memory.h"
#include "supervisor/mirrors/ask.h"

#define DOCKERS_DEFAULT "https://docker.io"
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool ask_for_lines(const char *const *arguments, struct words *lines, struct error *error)
{
    SCOPED(buffer_free) struct buffer answer = {0};
    if (!ask_program(arguments, &answer, error))
        return false;
    struct slice rest = buffer_slice(&answer);
    for (struct slice line; slice_next(&rest, '\n', &line);)
        words_add(lines, slice_trim(line));
    return true;
}

bool settings_read_npm(struct words *urls, struct error *error)
{
    return ask_check_file("~/.npmrc", error) &&
           ask_for_lines(WORDS("npm", "config", "get", "registry", "--no-update-notifier"), urls,
                         error);
}

bool settings_read_apt(struct words *urls, struct error *error)
{
    return ask_check_file("/etc/apt/sources.list", error) &&
           ask_check_file("/etc/apt/sources.list.d", error) &&
           ask_for_lines(
               WORDS("apt-get", "indextargets", "--no-release-info", "--format", "$(SITE)"), urls,
               error);
}

/* Adds the strings of a list in a JSON object. */
static void add_json_list(struct slice text, const char *key, struct words *items)
{
    json_auto_t *root = text.length ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    const json_t *list = json_object_get(root, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        words_add(items, slice_of(json_string_value(json_array_get(list, i))));
}

bool settings_read_conda(struct words *urls, struct error *error)
{
    static const char *const files[] = {"~/.condarc",
                                        "~/.mambarc",
                                        "~/.conda/condarc",
                                        "~/.conda/.condarc",
                                        "~/.config/conda/.condarc",
                                        "~/.config/conda/condarc"};
    static const char *const programs[] = {"conda", "mamba", "micromamba"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!ask_check_file(files[i], error))
            return false;
    }
    SCOPED(buffer_free) struct buffer answer = {0};
    size_t tried = 0;
    while (!ask_program(WORDS(programs[tried], "info", "--json"), &answer, error)) {
        if (++tried == COUNT_OF(programs))
            return error_set(error, "none of conda, mamba and micromamba answers, from PATH "
                                    "outside the working folder");
    }
    /* Each channel is listed once for each platform, which is the last segment. */
    SCOPED(words_free) struct words folders = {0};
    add_json_list(buffer_slice(&answer), "channels", &folders);
    for (size_t i = 0; i < folders.count; i++) {
        const char *slash = strrchr(folders.items[i], '/');
        if (slash)
            words_add(urls, slice_bytes(folders.items[i], (size_t)(slash - folders.items[i])));
    }
    return true;
}

/* Adds each quoted name as a URL. */
static void add_quoted(struct slice value, struct words *urls)
{
    char quote = slice_has(value, '"') ? '"' : '\'';
    for (struct slice gap, name;
         slice_cut(value, quote, &gap, &value) && slice_cut(value, quote, &name, &value);)
        words_add_format(urls, "https://%.*s", SLICE_PRINT(name));
}

/* Adds the registries that a file in the format of containers-registries.conf(5) names. */
static void add_registries(struct slice text, struct words *urls, struct words *blocked)
{
    SCOPED(words_free) struct words table = {0}; /* the names in the current one */
    struct slice key = {0};
    bool is_blocked = false;
    for (struct slice line; slice_next(&text, '\n', &line);) {
        line = slice_trim(slice_before(line, '#'));
        struct slice value = line; /* a line without a key goes on with a list */
        if (slice_starts_with(line, SLICE("["))) {
            words_free(&table);
            is_blocked = false;
            continue;
        }
        if (slice_has(line, '='))
            slice_cut(line, '=', &key, &value);
        key = slice_trim(key);
        if (slice_is(key, "location") || slice_is(key, "unqualified-search-registries"))
            add_quoted(value, urls);
        if (slice_is(key, "location") || slice_is(key, "prefix"))
            add_quoted(value, &table);
        is_blocked |= slice_is(key, "blocked") && slice_is(slice_trim(value), "true");
        if (is_blocked && table.count) {
            words_add_all(blocked, (const char *const *)table.items);
            words_free(&table);
        }
    }
}

/* The user's own file stands in for the system's. */
static bool read_either(const char *own, const char *system, struct buffer *text,
                        struct error *error)
{
    return ask_file(own, text, error) && (buffer_length(text) || ask_file(system, text, error));
}

bool settings_read_images(struct words *urls, struct error *error)
{
    SCOPED(buffer_free) struct buffer docker = {0};
    SCOPED(buffer_free) struct buffer podman = {0};
    if (!read_either("~/.config/docker/daemon.json", "/etc/docker/daemon.json", &docker, error) ||
        !read_either("~/.config/containers/registries.conf", "/etc/containers/registries.conf",
                     &podman, error))
        return false;
    SCOPED(words_free) struct words named = {0};
    SCOPED(words_free) struct words blocked = {0};
    add_json_list(buffer_slice(&docker), "registry-mirrors", &named);
    add_registries(buffer_slice(&podman), &named, &blocked);
    for (size_t i = 0; i < named.count; i++) {
        if (!words_have(&blocked, named.items[i]))
            WORDS_ADD(urls, named.items[i]);
    }
    if (urls->count == 0 && !words_have(&blocked, DOCKERS_DEFAULT))
        WORDS_ADD(urls, DOCKERS_DEFAULT);
    return true;
}
