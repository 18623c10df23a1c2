#include "supervisor/count_files.h"

#include <fcntl.h>
#include <sodium.h>

#include "config/state.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "worker/count_file.h"

static const enum child_kind counting[] = {CHILD_BROKER, CHILD_PROXY};

/* A pipe's path is another at each start, so its text has to stand for it. */
static struct slice identify(const struct supervisor_options *options,
                             const struct loaded_policy *loaded)
{
    if (options->has_policy_folder)
        return loaded->source.folder;
    struct stat status;
    struct slice path = slice_of(loaded->path);
    bool has_lasting_path = path.length && !slice_starts_with(path, SLICE("/proc/")) &&
                            stat(loaded->path, &status) == 0 && S_ISREG(status.st_mode);
    return has_lasting_path ? path : loaded->source.text;
}

static char *find_stem(const char *state, struct slice identity, struct error *error)
{
    uint8_t digest[16];
    crypto_generichash(digest, sizeof digest, (const uint8_t *)identity.data, identity.length, NULL,
                       0);
    SCOPED(buffer_free) struct buffer name = {0};
    encode_hex(&name, slice_bytes(digest, sizeof digest));
    if (!folder_make(PATH("%s/counts", state), error))
        return NULL;
    return format_string("%s/counts/%s", state, buffer_string(&name));
}

static struct path path_for(const struct count_files *files, enum child_kind kind)
{
    return path_format("%s.%s", files->stem, child_kind_name(kind));
}

/* Each child gets the file opened anew, so that its locks end when it does. */
static int open_for(const struct count_files *files, enum child_kind kind, struct error *error)
{
    struct path path = path_for(files, kind);
    int descriptor = files->are_in_memory
                         ? fcntl(files->in_memory[kind], F_DUPFD_CLOEXEC, 0)
                         : open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (descriptor < 0)
        error_format_system(error, "cannot open %s, which has the counts for `limits`", path.text);
    else if (!count_file_prepare(descriptor, path.text, error))
        descriptor_close(&descriptor);
    return descriptor;
}

static bool keep_in_memory(struct count_files *files, const struct supervisor_options *options,
                           struct error *error)
{
    supervisor_notice(options,
                      "warning: with no state folder to write to, `limits` are counted in memory; "
                      "they start from zero at each restart, and each replica counts alone");
    *files = (struct count_files){copy_string("counts"), .are_in_memory = true};
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(counting); i++) {
        files->in_memory[counting[i]] = memory_file_empty("counts", error);
        ok = ok && files->in_memory[counting[i]] >= 0;
    }
    return ok;
}

bool count_files_choose(struct count_files *files, const struct supervisor_options *options,
                        const struct loaded_policy *loaded, struct error *error)
{
    if (files->stem)
        return true;
    SCOPED_STRING state = state_folder(error);
    bool ok = false;
    if (options->may_lack_state && !(state && state_is_writable(state))) {
        ok = keep_in_memory(files, options, error);
    } else if (state) {
        files->stem = find_stem(state, identify(options, loaded), error);
        ok = files->stem != NULL;
    }
    for (size_t i = 0; ok && i < COUNT_OF(counting); i++) {
        SCOPED_DESCRIPTOR descriptor = open_for(files, counting[i], error);
        ok = descriptor >= 0;
    }
    if (!ok)
        count_files_close(files);
    return ok;
}

void count_files_send(struct count_files *files, const struct supervisor_options *options,
                      struct child *child)
{
    if (!files->stem || !control_is_for(CONTROL_COUNTS, child->kind) ||
        (child->is_ready && files->is_sent[child->kind]))
        return;
    /* A child with no file refuses whatever a limit counts. */
    struct error error;
    SCOPED_DESCRIPTOR descriptor = open_for(files, child->kind, &error);
    files->is_sent[child->kind] = descriptor >= 0;
    if (descriptor < 0)
        supervisor_notice(options, "%s", error.message);
    else
        child_send(child, CONTROL_COUNTS, 0, path_for(files, child->kind).text, descriptor);
}

void count_files_close(struct count_files *files)
{
    for (size_t i = 0; files->are_in_memory && i < COUNT_OF(counting); i++)
        descriptor_close(&files->in_memory[counting[i]]);
    string_free(&files->stem);
    *files = (struct count_files){0};
}
