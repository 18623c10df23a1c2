#include "cli/installation.h"

#include "config/state.h"
#include "credentials/ca/stored.h"
#include "credentials/ca/supplied.h"

bool installation_take_certificate(struct installation *installation, struct arguments *arguments)
{
    const char *path = NULL;
    if (!arguments_value(arguments, "--ca-cert", &path))
        return false;
    if (installation->certificate_count == CA_CERTIFICATE_LIMIT)
        arguments_fail(arguments, "--ca-cert is given more than %d times", CA_CERTIFICATE_LIMIT);
    installation->certificate_paths[installation->certificate_count++] = path;
    return true;
}

void installation_check_serve_flags(const struct installation *installation,
                                    const struct arguments *arguments)
{
    if (installation->certificate_count > 1)
        arguments_fail(arguments, "--ca-cert is given twice, and only one CA can sign");
    if (installation->certificate_count != (installation->key_path ? 1 : 0))
        arguments_fail(arguments, "--ca-cert and --ca-key go together");
}

/* Where nothing can be written, flags are the way out. */
static void suggest_flags(const char *state, const char *flags, struct error *error)
{
    if (!state || !state_is_writable(state))
        error_format(error, "%s; without a state folder to write to, give %s", error->message,
                     flags);
}

bool installation_read_seed(struct installation *installation, struct error *error)
{
    if (installation->seed_path)
        return seed_read(installation->seed_path, installation->seed, error);
    SCOPED_STRING state = state_folder(error);
    if (state && state_read_seed(state, installation->seed, error))
        return true;
    suggest_flags(state, "--seed FILE", error);
    return false;
}

static void add_lines(struct words *words, const struct buffer *lines)
{
    struct slice rest = buffer_slice(lines);
    for (struct slice line; slice_cut(rest, '\n', &line, &rest);)
        words_add(words, line);
}

static bool read_supplied_anchors(const struct installation *installation, struct buffer *pem,
                                  struct error *error)
{
    SCOPED(buffer_free) struct buffer lines = {0};
    struct words warnings = {0};
    bool ok = supplied_read_anchors(installation->certificate_paths,
                                    installation->certificate_count, pem, &lines, error);
    add_lines(&warnings, &lines);
    words_report("warning: ", &warnings);
    return ok;
}

bool installation_read_anchors(const struct installation *installation, struct buffer *pem,
                               struct error *error)
{
    if (installation->certificate_count)
        return read_supplied_anchors(installation, pem, error);
    SCOPED_STRING state = state_folder(error);
    if (state && stored_read_anchors(state, pem, error))
        return true;
    suggest_flags(state, "--ca-cert FILE", error);
    return false;
}

static bool open_stored(bool check, struct authority_files *files, struct error *error)
{
    SCOPED_STRING state = state_folder(error);
    if (state && authority_files_open(state, check, files, error))
        return true;
    suggest_flags(state, "--ca-cert FILE and --ca-key FILE", error);
    return false;
}

bool installation_open_authority(const struct installation *installation, bool check_stored,
                                 struct authority_files *files, struct words *warnings,
                                 struct error *error)
{
    *files = (struct authority_files){.key = -1, .certificate = -1};
    const char *key = installation->key_path;
    if (!(key ? supplied_open(installation->certificate_paths[0], key, files, error)
              : open_stored(check_stored, files, error)))
        return false;
    add_lines(warnings, &files->warnings);
    return true;
}
