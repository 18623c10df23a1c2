/* Tells from a request's method and target what a git server may take it for. No I/O. */
#pragma once

#include "policy/decision.h"

enum git_request {
    GIT_OTHER,      /* it changes nothing, or is not about git */
    GIT_PUSH,       /* spelled as git spells one */
    GIT_ODD_PUSH,   /* some server may read it as one */
    GIT_FILE_WRITE, /* it may change a repository's files, as a push by WebDAV does */
    GIT_LFS_BATCH,  /* only its body tells a download from an upload */
    GIT_LFS_UPLOAD, /* or any other request to LFS that may change something */
    GIT_LFS_LOCK,
    GIT_LFS_UNLOCK,
};

/* Whether it has a method that only reads, and no way to send anything more. */
bool git_request_only_reads(const struct request *request);
enum git_request git_request_classify(const struct request *request);

/* Where the rules have a server's repositories: for one that is reached by SSH, at its HTTPS. */
struct destination git_web_destination(const struct destination *destination);

/* Of a GIT_PUSH: the repository's path, without .git. */
struct slice git_request_repository(const struct request *request);
