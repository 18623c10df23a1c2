#include "sandbox/workspace/git/checkout.h"

#include <unistd.h>

#include "lib/base/memory.h"
#include "policy/github.h"
#include "sandbox/workspace/git/import.h"

#define BRANCHES "refs/heads/"
#define ORIGIN "refs/remotes/origin/"
#define READ_REFLOG "log", "--walk-reflogs", "--no-show-signature", "--basic-regexp", "--format=%gs"

/* The first line that git prints, or empty if it fails. It lasts until `output` is used again. */
static struct slice ask(const char *folder, const char *const *words, struct buffer *output)
{
    SCOPED(words_free) struct words all = {0};
    words_add_format(&all, "--git-dir=%s", folder);
    words_add_all(&all, words);
    struct error ignored;
    buffer_clear(output);
    return git_ask_host((const char *const *)all.items, output, &ignored)
               ? slice_before(buffer_slice(output), '\n')
               : (struct slice){0};
}

/* url.NAME.insteadOf may lead to GitHub from a short name, or away from it to an alias for SSH. */
static void read_origin(const char *folder, struct buffer *origin)
{
    SCOPED(buffer_free) struct buffer output = {0};
    struct slice found = github_repository_of_remote(
        ask(folder, GIT_WORDS("remote", "get-url", "--push", "origin"), &output));
    if (!found.length)
        found = github_repository_of_remote(
            ask(folder, GIT_WORDS("config", "--get", "remote.origin.url"), &output));
    buffer_append(origin, found);
}

/* The broker asks GitHub. This guess is for `explain`, which has no network. */
static bool looks_like_default(const char *folder, struct slice branch)
{
    SCOPED(buffer_free) struct buffer output = {0};
    struct slice target = ask(folder, GIT_WORDS("symbolic-ref", ORIGIN "HEAD"), &output);
    return slice_equal(slice_drop(target, strlen(ORIGIN)), branch) ||
           (!target.length && (slice_is(branch, "main") || slice_is(branch, "master")));
}

/*
 * A run's HEAD reaches the host unasked, so one run could otherwise pick a branch for the next. A
 * switch to a branch that does not exist yet leaves no entry, but then a run made that branch. The
 * user must have named this very branch, since a run can make another a symbolic ref to it.
 */
static bool is_users_choice(const char *folder, struct slice ref)
{
    SCOPED(buffer_free) struct buffer output = {0};
    SCOPED_STRING name = format_string("%.*s", SLICE_PRINT(ref));
    SCOPED_STRING arrival = format_string(" to %s", name + strlen(BRANCHES));
    const char *own_switches = "--grep-reflog=^" SWITCH_MESSAGE;
    struct slice last =
        ask(folder,
            GIT_WORDS(READ_REFLOG, "-1", "--grep-reflog=^checkout: ", own_switches, "HEAD", "--"),
            &output);
    if (last.length)
        return slice_ends_with(last, slice_of(arrival));
    if (!ask(folder, GIT_WORDS(READ_REFLOG, name, "--"), &output).length)
        return false;
    struct slice oldest = {0};
    for (struct slice rest = buffer_slice(&output), line; slice_next(&rest, '\n', &line);)
        oldest = line;
    return !slice_is(oldest, REFLOG_MESSAGE);
}

static void read_ref(const char *folder, struct buffer *ref)
{
    SCOPED(buffer_free) struct buffer output = {0};
    struct slice head = ask(folder, GIT_WORDS("symbolic-ref", "HEAD"), &output);
    if (slice_starts_with(head, SLICE(BRANCHES)) &&
        !looks_like_default(folder, slice_drop(head, strlen(BRANCHES))) &&
        is_users_choice(folder, head))
        buffer_append(ref, head);
}

void checkout_read(struct checkout *checkout)
{
    if (checkout->is_read)
        return;
    checkout->is_read = true;
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED_STRING here = getcwd(NULL, 0);
    SCOPED_STRING top = here ? repository_find_top(here) : NULL;
    struct repository repository;
    if (!top || !repository_find(top, &arena, &repository))
        return;
    read_origin(repository.worktree, &checkout->origin);
    if (buffer_length(&checkout->origin))
        read_ref(repository.worktree, &checkout->ref);
}

void checkout_free(struct checkout *checkout)
{
    buffer_free(&checkout->origin);
    buffer_free(&checkout->ref);
}
