/* If any reading of a path is a push's or an LFS transfer's, a write to it is not passed over. */
#include "policy/git_request.h"
#include "fuzz/fuzz.h"
#include "policy/path.h"

static bool holds(struct slice text, struct slice part)
{
    return slice_search(text, part) < text.length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct request request = {.target = fuzz_input(data, size), .has_body = true};
    request.method = SLICE("POST");
    enum git_request post = git_request_classify(&request);
    request.method = SLICE("PUT");
    enum git_request put = git_request_classify(&request);
    if (post == GIT_PUSH)
        PROPERTY(slice_starts_with(request.target, git_request_repository(&request)));

    struct slice path = slice_before(request.target, '?');
    char space[PATH_LIMIT];
    for (unsigned reading = 0; path.length && path.length <= PATH_LIMIT && reading <= READING_ALL;
         reading++) {
        struct slice read;
        if (path_read(path, reading, space, &read))
            continue;
        if (holds(read, SLICE("/git-receive-pack")))
            PROPERTY((post == GIT_PUSH || post == GIT_ODD_PUSH) && put == GIT_ODD_PUSH);
        if (holds(read, SLICE("/info/lfs/")))
            PROPERTY(put != GIT_OTHER && put != GIT_LFS_BATCH);
    }
    return 0;
}
