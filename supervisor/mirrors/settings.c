#include "supervisor/mirrors/settings.h"

#include <jansson.h>

#include "lib/base/memory.h"
#include "supervisor/mirrors/ask.h"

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

/* Adds the registries that a file in the format of containers-registries.conf(5) names. */
static void add_registries(struct slice text, struct words *urls)
{
    bool is_wanted = false;
    for (struct slice line; slice_next(&text, '\n', &line);) {
        struct slice key;
        struct slice value;
        line = slice_trim(slice_before(line, '#'));
        /* A line without a key goes on with a list. */
        if (slice_cut(line, '=', &key, &value))
            is_wanted = slice_is(slice_trim(key), "location") ||
                        slice_is(slice_trim(key), "unqualified-search-registries");
        else
            value = slice_starts_with(line, SLICE("[")) ? SLICE("") : line;
        char quote = slice_has(value, '"') ? '"' : '\'';
        for (struct slice gap, name; is_wanted && slice_cut(value, quote, &gap, &value) &&
                                     slice_cut(value, quote, &name, &value);)
            words_add_format(urls, "https://%.*s", SLICE_PRINT(name));
    }
}

bool settings_read_images(struct words *urls, struct error *error)
{
    /* The user's own file of each pair stands in for the system's. */
    static const char *const files[][2] = {
        {"~/.config/docker/daemon.json", "/etc/docker/daemon.json"},
        {"~/.config/containers/registries.conf", "/etc/containers/registries.conf"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED(buffer_free) struct buffer text = {0};
        if (!ask_file(files[i][0], &text, error) ||
            (!buffer_length(&text) && !ask_file(files[i][1], &text, error)))
            return false;
        if (slice_ends_with(slice_of(files[i][0]), SLICE(".json")))
            add_json_list(buffer_slice(&text), "registry-mirrors", urls);
        else
            add_registries(buffer_slice(&text), urls);
    }
    /* Where Docker looks if it is told nothing. */
    if (urls->count == 0)
        WORDS_ADD(urls, "https://docker.io");
    return true;
}
