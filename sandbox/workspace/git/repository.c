#include "sandbox/workspace/git/repository.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/tree.h"

enum {
    POINTER_LIMIT = 64 * 1024,
};

/* Never through PATH, which may lead into a folder that an agent has written to. */
static const char *const locations[] = {"/usr/local/bin/git", "/usr/bin/git"};

/* Where git looks for the user's settings. */
static const char *const host_variables[] = {
    "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
};

bool is_git_folder(int root, const char *path)
{
    mode_t head = tree_type_in(root, slice_of(path), "HEAD");
    return (head == S_IFREG || head == S_IFLNK) &&
           tree_type_in(root, slice_of(path), "objects") == S_IFDIR &&
           tree_type_in(root, slice_of(path), "refs") == S_IFDIR;
}

static const char *resolve(const char *folder, struct slice path, struct arena *arena)
{
    bool is_absolute = slice_starts_with(path, SLICE("/"));
    SCOPED_STRING found = realpath(
        arena_format(arena, "%s/%.*s", is_absolute ? "" : folder, SLICE_PRINT(path)), NULL);
    return found ? arena_copy(arena, slice_of(found)).data : NULL;
}

/* Where the path in a one-line file leads, or null. */
static const char *follow(const char *folder, const char *name, const char *prefix,
                          struct arena *arena)
{
    SCOPED(buffer_free) struct buffer text = {0};
    struct error ignored;
    const char *found = NULL;
    if (file_read_regular(PATH("%s/%s", folder, name), POINTER_LIMIT, &text, &ignored) &&
        slice_starts_with(buffer_slice(&text), slice_of(prefix))) {
        const char *path = buffer_string(&text) + strlen(prefix);
        found = resolve(folder, slice_bytes(path, strcspn(path, "\r\n")), arena);
    }
    return found;
}

const char *git_common_folder(const char *worktree, struct arena *arena)
{
    const char *common = follow(worktree, "commondir", "", arena);
    return common ? common : worktree;
}

/* A `.git` file out of an archive must not get another project's history shown. */
static bool belongs_to(const struct repository *repository, const char *dot_git,
                       struct arena *arena)
{
    if (strcmp(repository->worktree, repository->common) == 0)
        return strcmp(repository->worktree, dot_git) == 0 ||
               strcmp(path_name(repository->worktree), ".git") != 0;
    const char *usual =
        arena_format(arena, "%s/worktrees/%s", repository->common, path_name(repository->worktree));
    const char *back = follow(repository->worktree, "gitdir", "", arena);
    /* If nothing is where it points back to, the work tree has been moved by hand. */
    return strcmp(repository->worktree, usual) == 0 && (!back || strcmp(back, dot_git) == 0);
}

bool repository_find(const char *tree, struct arena *arena, struct repository *repository)
{
    const char *dot_git = arena_format(arena, "%s/.git", tree);
    const char *worktree = follow(tree, ".git", "gitdir: ", arena);
    worktree = worktree ? worktree : resolve(tree, SLICE(".git"), arena);
    if (!worktree)
        return false;
    *repository = (struct repository){tree, worktree, git_common_folder(worktree, arena)};
    return access(PATH("%s/HEAD", worktree), R_OK) == 0 &&
           access(PATH("%s/objects/", repository->common), X_OK) == 0 &&
           access(PATH("%s/refs/", repository->common), X_OK) == 0 &&
           belongs_to(repository, dot_git, arena);
}

/* As git does, it stops at the edge of a file system and trusts no other user's repository. */
char *repository_find_top(const char *folder)
{
    struct stat first;
    struct stat status;
    char *top = copy_string(folder);
    bool is_found = false;
    for (bool ok = stat(folder, &first) == 0; ok && !is_found;) {
        is_found = lstat(PATH("%s/.git", top), &status) == 0;
        if (!is_found) {
            char *parent = path_parent(top);
            ok = parent[1] && stat(parent, &status) == 0 && status.st_dev == first.st_dev;
            free(top);
            top = parent;
        }
    }
    if (is_found && status.st_uid == geteuid())
        return top;
    free(top);
    return NULL;
}

static void add_objects(const char *folder, struct slice path, struct words *folders,
                        struct arena *arena)
{
    if (slice_starts_with(path, SLICE(HOST_OBJECTS "/")))
        path = slice_drop(path, strlen(HOST_OBJECTS));
    const char *found = resolve(folder, path, arena);
    /* The list may be out of an archive too, so it gets nothing but object folders shown. */
    if (found && !words_have(folders, found) && access(PATH("%s/pack/", found), X_OK) == 0 &&
        access(PATH("%s/info/", found), X_OK) == 0)
        WORDS_ADD(folders, found);
}

void git_list_objects(const char *objects, struct words *folders)
{
    SCOPED(arena_free) struct arena arena = {0};
    size_t next = folders->count;
    if (path_is_link(objects))
        add_objects("", slice_of(objects), folders, &arena);
    else if (access(objects, X_OK) == 0)
        WORDS_ADD(folders, objects);
    for (; next < folders->count; next++) {
        const char *folder = arena_copy(&arena, slice_of(folders->items[next])).data;
        SCOPED(buffer_free) struct buffer text = {0};
        struct error ignored;
        (void)!file_read_regular(PATH("%s/info/alternates", folder), POINTER_LIMIT, &text,
                                 &ignored);
        for (struct slice rest = buffer_slice(&text), line; slice_next(&rest, '\n', &line);) {
            if (line.length && line.data[0] != '#')
                add_objects(folder, line, folders, &arena);
        }
    }
}

static const char *locate(void)
{
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        if (access(locations[i], X_OK) == 0)
            return locations[i];
    }
    return locations[COUNT_OF(locations) - 1];
}

bool git_is_installed(void)
{
    return access(locate(), X_OK) == 0;
}

static struct program_call make_call(const char *const *words)
{
    struct program_call call = {.descriptors = {-1, -1, -1}};
    WORDS_ADD(&call.arguments, locate(), "--no-replace-objects", "--literal-pathspecs");
    words_add_all(&call.arguments, words);
    WORDS_ADD(&call.environment, "PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_NO_LAZY_FETCH=1",
              "GIT_OPTIONAL_LOCKS=0");
    return call;
}

static struct program_call make_confined_call(const struct git *git, const char *const *words)
{
    struct program_call call = make_call(words);
    SCOPED(arena_free) struct arena arena = {0};
    const char *common = git_common_folder(git->folder, &arena);
    SCOPED(words_free) struct words objects = {0};
    git_list_objects(PATH("%s/objects", common), &objects);
    for (size_t i = 0; i < objects.count; i++) {
        const char *folder = objects.items[i];
        WORDS_ADD(&call.mounts, "--ro-bind", folder, folder, "--ro-bind", folder,
                  arena_format(&arena, HOST_OBJECTS "%s", folder));
    }
    WORDS_ADD(&call.mounts, git->is_writable ? "--bind" : "--ro-bind", common, common);
    words_add_format(&call.environment, "GIT_DIR=%s", git->folder);
    WORDS_ADD(&call.environment, "GIT_WORK_TREE=/tmp", "GIT_COMMITTER_NAME=keyhole",
              "GIT_COMMITTER_EMAIL=keyhole@localhost", "GIT_CONFIG_COUNT=3",
              "GIT_CONFIG_KEY_0=core.hooksPath", "GIT_CONFIG_VALUE_0=/dev/null",
              "GIT_CONFIG_KEY_1=core.fsmonitor", "GIT_CONFIG_VALUE_1=false",
              "GIT_CONFIG_KEY_2=core.filesRefLockTimeout", "GIT_CONFIG_VALUE_2=2000");
    return call;
}

/* A link of the command's on the way to the folder would choose the repository. */
static bool check_folder(const struct git *git, struct error *error)
{
    SCOPED_STRING canonical = realpath(git->folder, NULL);
    bool ok = canonical && strcmp(canonical, git->folder) == 0;
    return ok || error_set(error, "%s is missing, or lies behind a link", git->folder);
}

bool git_run(const struct git *git, const char *const *words, struct slice input,
             struct buffer *output, struct error *error)
{
    if (!check_folder(git, error))
        return false;
    struct program_call call = make_confined_call(git, words);
    return program_run_text(&call, input, output, error) == 0;
}

bool git_run_files(const struct git *git, const char *const *words, int input, int output,
                   struct error *error)
{
    if (!check_folder(git, error))
        return false;
    struct program_call call = make_confined_call(git, words);
    call.descriptors[0] = input;
    call.descriptors[1] = output;
    return program_run(&call, error) == 0;
}

bool git_ask_host(const char *const *words, struct buffer *output, struct error *error)
{
    struct program_call call = make_call(words);
    call.is_unconfined = true;
    for (size_t i = 0; i < COUNT_OF(host_variables); i++) {
        const char *value = getenv(host_variables[i]);
        if (value)
            words_add_format(&call.environment, "%s=%s", host_variables[i], value);
    }
    return program_run_text(&call, (struct slice){0}, output, error) == 0;
}
