#include "supervisor/mirrors/mirrors.h"

#include "config/preset.h"
#include "lib/base/forked.h"
#include "supervisor/mirrors/settings.h"

enum {
    TOKEN_LENGTH = 16, /* the shortest that a registry is known to put in a path */
    MIRROR_LIMIT = 64,
    URLS_LIMIT = 1 << 20, /* bytes */
};

static struct finder {
    const char *preset;
    bool (*read)(struct words *urls, struct error *error);
    struct words found;
} finders[] = {
    {"npm", settings_read_npm, {0}},
    {"apt", settings_read_apt, {0}},
    {"conda", settings_read_conda, {0}},
    {"images", settings_read_images, {0}},
};

/* conda writes /t/TOKEN/ and MyGet /auth/TOKEN/. For others, a long run that is no word must do. */
static bool may_hold_token(struct slice path)
{
    size_t length = 0;
    bool is_word = true;
    for (size_t i = 0; i < path.length; i++) {
        char c = path.data[i];
        length = ascii_is_alphanumeric(c) ? length + 1 : 0;
        is_word = length == 0 || (is_word && c >= 'a');
        if (length >= TOKEN_LENGTH && !is_word)
            return true;
    }
    return slice_search(path, SLICE("/t/")) < path.length ||
           slice_search(path, SLICE("/auth/")) < path.length;
}

/* Without any login. False for what is no mirror's URL, such as apt's file: and cdrom: sources. */
static bool parse_reported(struct slice url, struct arena *arena, struct mirror *mirror)
{
    size_t start = slice_search(url, SLICE("://")) + strlen("://");
    if (start > url.length)
        return false;
    struct slice rest = slice_drop(url, start);
    while (slice_find(rest, '@') < slice_find(rest, '/'))
        rest = slice_drop(rest, slice_find(rest, '@') + 1);

    SCOPED(buffer_free) struct buffer bare = {0};
    buffer_append(&bare, slice_take(url, start));
    buffer_append(&bare, rest);
    struct error ignored;
    /* A later @ may end a password that has a slash in it. */
    return !slice_has(rest, '@') && !may_hold_token(slice_drop(rest, slice_find(rest, '/'))) &&
           mirror_parse(buffer_slice(&bare), arena, mirror, &ignored);
}

struct search {
    const struct finder *finder;
    int output; /* gets one URL a line */
};

static bool write_urls(const void *argument, struct error *error)
{
    const struct search *search = argument;
    SCOPED(words_free) struct words reported = {0};
    SCOPED(words_free) struct words lines = {0};
    SCOPED(arena_free) struct arena arena = {0};
    if (!search->finder->read(&reported, error))
        return false;
    for (size_t i = 0; i < reported.count; i++) {
        struct mirror mirror;
        if (!parse_reported(slice_of(reported.items[i]), &arena, &mirror))
            continue;
        char *line =
            arena_format(&arena, "%s://%s\n", scheme_name(mirror.scheme), mirror.host.data);
        if (words_have(&lines, line))
            continue;
        if (lines.count == MIRROR_LIMIT)
            return error_set(error, "your settings name more than %d", MIRROR_LIMIT);
        WORDS_ADD(&lines, line);
        if (!descriptor_write_all(search->output, slice_of(line), error))
            return false;
    }
    return true;
}

/* The settings may hold logins, so a short-lived child reads them. */
static bool look(struct finder *finder, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    SCOPED_DESCRIPTOR output = memory_file_empty("mirrors", error);
    if (output < 0 || !run_in_child(write_urls, &(struct search){finder, output}, error) ||
        !descriptor_read_all(output, URLS_LIMIT, &text, error))
        return false;
    for (struct slice rest = buffer_slice(&text), url; slice_cut(rest, '\n', &url, &rest);)
        words_add(&finder->found, url);
    return finder->found.count ||
           error_set(error, "your settings name no http or https URL that is free of tokens");
}

static struct finder *finder_of(const char *preset)
{
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        if (strcmp(finders[i].preset, preset) == 0)
            return &finders[i];
    }
    return NULL;
}

bool mirrors_can_find(const char *preset)
{
    return finder_of(preset) != NULL;
}

bool mirrors_find(const char *preset, struct words *urls, struct error *error)
{
    struct finder *finder = finder_of(preset);
    if (!finder)
        return error_set(error, "it has none built in");
    if (!finder->found.count && !look(finder, error))
        return false;
    words_add_all(urls, (const char *const *)finder->found.items);
    return true;
}
