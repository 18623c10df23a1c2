#include "policy/git_request.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"
#include "policy/github.h"
#include "policy/path.h"

#define PUSH_END "/git-receive-pack"

/* The telling words of a target, wherever they stand. No server's reading of it has others. */
struct words_found {
    bool receive_pack;
    bool git_files;
    bool gitlab_lfs;
    size_t info;
    size_t lfs;
};

static void take_word(struct slice word, struct words_found *found)
{
    found->info += slice_equal_fold(word, SLICE("info"));
    found->lfs += slice_equal_fold(word, SLICE("lfs"));
    found->gitlab_lfs |= slice_equal_fold(word, SLICE("gitlab-lfs"));
    found->git_files |=
        slice_ends_with_fold(word, SLICE(".git")) || slice_equal_fold(word, SLICE("refs")) ||
        slice_equal_fold(word, SLICE("packed-refs")) || slice_equal_fold(word, SLICE("HEAD"));
}

static struct words_found find_words(struct slice text)
{
    static const struct slice service = SLICE_INIT("-receive-pack");
    SCOPED(buffer_free) struct buffer once = {0};
    SCOPED(buffer_free) struct buffer twice = {0};
    if (slice_has(text, '%')) {
        decode_percent(&once, text, false);
        decode_percent(&twice, buffer_slice(&once), false);
        text = buffer_slice(&twice);
    }
    struct words_found found = {0};
    for (size_t start = 0, i = 0; i <= text.length; i++) {
        char c = path_byte_at(text, i);
        if (c == '-') {
            found.receive_pack |=
                slice_equal_fold(slice_take(slice_drop(text, i), service.length), service);
        } else if (c == '/' || c == '\\' || c == ';') {
            take_word(slice_drop(slice_take(text, i), start), &found);
            start = i + 1;
        }
    }
    return found;
}

static enum git_request classify_lfs(struct slice path, bool is_plain_post)
{
    if (is_plain_post && slice_ends_with(path, SLICE("/info/lfs/objects/batch")))
        return GIT_LFS_BATCH;
    if (is_plain_post && slice_ends_with(path, SLICE("/info/lfs/locks/verify")))
        return GIT_OTHER;
    if (slice_ends_with(path, SLICE("/locks")))
        return GIT_LFS_LOCK;
    return slice_ends_with(path, SLICE("/unlock")) ? GIT_LFS_UNLOCK : GIT_LFS_UPLOAD;
}

bool git_request_only_reads(const struct request *request)
{
    return !request->has_body && !request->is_websocket && !request->has_override &&
           (slice_is(request->method, "GET") || slice_is(request->method, "HEAD") ||
            slice_is(request->method, "OPTIONS"));
}

enum git_request git_request_classify(const struct request *request)
{
    if (git_request_only_reads(request))
        return GIT_OTHER;
    struct slice path;
    struct slice query;
    bool has_query = slice_cut(request->target, '?', &path, &query);
    struct words_found found = find_words(path);
    bool is_lfs = found.gitlab_lfs || (found.info && found.lfs);
    bool is_post = slice_is(request->method, "POST");
    bool is_plain_post = is_post && !has_query && !request->has_override && !slice_has(path, ';');

    if (found.receive_pack || (has_query && find_words(query).receive_pack))
        return is_plain_post && !is_lfs && slice_ends_with(path, SLICE(PUSH_END)) ? GIT_PUSH
                                                                                  : GIT_ODD_PUSH;
    if (is_post || slice_is(request->method, "GET") || slice_is(request->method, "OPTIONS"))
        found.git_files = false;
    else if (!slice_is(request->method, "PUT") && !slice_is(request->method, "PATCH") &&
             !slice_is(request->method, "DELETE"))
        return GIT_FILE_WRITE;
    if (is_lfs)
        return classify_lfs(path, is_plain_post && !found.gitlab_lfs &&
                                      (found.info == 1 || found.lfs == 1));
    return found.git_files ? GIT_FILE_WRITE : GIT_OTHER;
}

struct destination git_web_destination(const struct destination *destination)
{
    struct destination web = *destination;
    if (!scheme_is_tunnel(web.scheme))
        return web;
    struct slice host = destination_host(destination);
    /* GitHub serves SSH on port 443 under this second name. */
    host = slice_is(host, "ssh." GITHUB_HOST) ? SLICE(GITHUB_HOST) : host;
    REQUIRE(destination_parse(SCHEME_HTTPS, host, &web) == REFUSAL_NONE);
    return web;
}

struct slice git_request_repository(const struct request *request)
{
    struct slice path = slice_take(request->target, request->target.length - strlen(PUSH_END));
    return slice_without_suffix(path, SLICE(".git"));
}
