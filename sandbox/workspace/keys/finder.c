#include "sandbox/workspace/keys/finder.h"

#include <stdlib.h>

#include "policy/unbound.h"
#include "sandbox/workspace/keys/shapes.h"

void finder_init(struct finder *finder, const struct masker *masker, const char *path)
{
    *finder = (struct finder){.path = path, .format = key_file_format(path)};
    /* Without bindings, keys are still masked: they get unbound placeholders. */
    (void)bindings_read(masker->bindings, masker->seed, &finder->bindings);
}

void finder_free(struct finder *finder)
{
    free(finder->keys);
}

void finder_add(struct finder *finder, struct label label, struct slice value, struct slice bound)
{
    if (placeholder_length(&finder->bindings, value) == value.length)
        return;
    /* A policy may spell a placeholder with characters that would break the file. */
    if (count_alphanumeric(bound, "-_.+=") < bound.length)
        bound = (struct slice){0};
    finder->keys = grow_array(finder->keys, finder->count, sizeof *finder->keys);
    finder->keys[finder->count++] = (struct key){.value = value, .label = label, .bound = bound};
}

/* UTF-16 is not, since it is full of zeros. */
static bool is_text(struct slice contents)
{
    for (size_t i = 0; i < contents.length; i++) {
        if ((uint8_t)contents.data[i] < ' ' && !slice_has(SLICE("\t\n\r\f"), contents.data[i]))
            return false;
    }
    return true;
}

static bool holds_only_public_keys(struct slice text)
{
    if (slice_search(text, SLICE("PRIVATE KEY")) < text.length)
        return false;
    bool is_public = text.length == 0 || slice_starts_with(text, SLICE("ssh-")) ||
                     slice_starts_with(text, SLICE("ecdsa-sha2-"));
    struct slice begin = SLICE("-----BEGIN ");
    for (size_t at = 0; (at = slice_search(text, begin)) < text.length; is_public = true) {
        text = slice_drop(text, at + begin.length);
        struct slice kind = slice_take(text, find_any(text, "-\n"));
        if (slice_search(kind, SLICE("CERTIFICATE")) == kind.length &&
            slice_search(kind, SLICE("PUBLIC KEY")) == kind.length &&
            !slice_ends_with(kind, SLICE(" PARAMETERS")) && !slice_is(kind, "X509 CRL"))
            return false;
    }
    return is_public;
}

bool finder_read(struct finder *finder, struct slice contents)
{
    if (contents.length > KEY_FILE_LIMIT || !is_text(contents))
        return false;
    if (slice_starts_with(contents, SLICE("\xef\xbb\xbf")))
        contents = slice_drop(contents, 3);
    switch (finder->format) {
    case FORMAT_LINES:
    case FORMAT_TOML:
    case FORMAT_YAML:
    case FORMAT_JSON:
        return find_in_settings(finder, contents);
    case FORMAT_NETRC:
        return find_in_netrc(finder, contents);
    case FORMAT_PGPASS:
        return find_in_pgpass(finder, contents);
    case FORMAT_PEM:
        return holds_only_public_keys(contents);
    case FORMAT_NONE:
    case FORMAT_OPAQUE:
        break;
    }
    return contents.length == 0;
}

void finder_write_placeholder(const struct finder *finder, const struct key *key,
                              struct buffer *output)
{
    if (key->bound.length) {
        buffer_append(output, key->bound);
        return;
    }
    struct slice name = key->label.name;
    struct slice parts[] = {SLICE("unbound"), slice_of(finder->path), name, key->value};
    uint8_t digest[BINDING_DIGEST_SIZE];
    keyed_digest(finder->bindings.seed, parts, COUNT_OF(parts), digest);
    /* Of npm's //registry/:_authToken, only the end is a name. */
    while (slice_has(name, ':'))
        name = slice_drop(name, slice_find(name, ':') + 1);
    unbound_write(output, name, digest);
}

void finder_write_masked(const struct finder *finder, struct slice text, struct buffer *output)
{
    for (size_t i = 0; i < finder->count; i++) {
        const struct key *key = &finder->keys[i];
        REQUIRE(key->value.data >= text.data);
        size_t before = (size_t)(key->value.data - text.data);
        struct slice quote = key->label.needs_quotes ? SLICE("\"") : SLICE("");
        buffer_append(output, slice_take(text, before));
        buffer_append(output, quote);
        finder_write_placeholder(finder, key, output);
        buffer_append(output, quote);
        text = slice_drop(text, before + key->value.length);
    }
    buffer_append(output, text);
}
