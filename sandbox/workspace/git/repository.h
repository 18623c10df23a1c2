/* Where a repository's parts are (gitrepository-layout(5)), and running git on it. */
#pragma once

#include "lib/base/arena.h"
#include "sandbox/runner/confined.h"

/* Where the command finds the host's object folders: this, and then the folder's own path. */
#define HOST_OBJECTS "/.keyhole/objects"

/* Paths are canonical. In a main checkout the two git folders are one. */
struct repository {
    const char *tree;     /* null if it is bare */
    const char *worktree; /* the git folder with its HEAD and index */
    const char *common;   /* the git folder with the objects, refs and settings */
};

bool is_git_folder(int root, const char *path);
/* For the folder that holds a `.git`. False if that does not lead to a repository of this tree. */
bool repository_find(const char *tree, struct arena *arena, struct repository *repository);
/* The nearest folder at or above `folder` that has a `.git` of the user's, to be freed; or null. */
char *repository_find_top(const char *folder);
/* For a git folder that keyhole made or has checked. */
const char *git_common_folder(const char *worktree, struct arena *arena);
/* Adds an object folder and, to any depth, those that it borrows from. */
void git_list_objects(const char *objects, struct words *folders);

/* Runs git confined to one repository. No hook or other program that its settings name is run. */
struct git {
    const char *folder; /* a git folder */
    bool is_writable;
};

#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `output` may be null. */
MUST_CHECK bool git_run(const struct git *git, const char *const *words, struct slice input,
                        struct buffer *output, struct error *error);
/* For a pack, which may not fit in memory. */
MUST_CHECK bool git_run_files(const struct git *git, const char *const *words, int input,
                              int output, struct error *error);
/* Runs git unconfined, with the user's settings. Only to read what the command never wrote. */
MUST_CHECK bool git_ask_host(const char *const *words, struct buffer *output, struct error *error);
bool git_is_installed(void);
