#include "sandbox/workspace/keys/mask.h"

#include "sandbox/workspace/keys/finder.h"

enum mask_result mask_file(const struct masker *masker, const char *path, struct slice contents,
                           struct buffer *masked)
{
    SCOPED(finder_free) struct finder finder = {0};
    finder_init(&finder, masker, path);
    enum mask_result result = MASK_HIDDEN;
    if (finder_read(&finder, contents))
        result = finder.count ? MASK_REPLACED : MASK_HARMLESS;
    if (result == MASK_REPLACED)
        finder_write_masked(&finder, contents, masked);
    return result;
}

void mask_logins(const struct masker *masker, const char *path, struct slice text,
                 struct buffer *masked)
{
    SCOPED(finder_free) struct finder finder = {0};
    finder_init(&finder, masker, path);
    find_logins(&finder, text);
    finder_write_masked(&finder, text, masked);
}
