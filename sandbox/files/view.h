/*
 * The sandbox's files: an allowlist of entries on an empty, read-only root. What comes from the
 * host is opened once, judged as opened (exposure.h) and mounted by descriptor, so a path that
 * changes in between changes nothing.
 */
#pragma once

#include <glob.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/words.h"
#include "policy/policy.h"

enum entry_kind {
    ENTRY_READ_ONLY, /* a mount of `descriptor` */
    ENTRY_WRITABLE,
    ENTRY_FILE,    /* a copy of what `descriptor` holds */
    ENTRY_OVERLAY, /* the same, mounted over a file of an earlier entry */
    ENTRY_LINK,    /* to `source` */
    ENTRY_SCRATCH, /* an empty folder in memory */
    ENTRY_DEVICES,
    ENTRY_PROCESSES,
    ENTRY_DEVICE, /* the host's, at the same path */
};

/* Why an entry is there, which decides what a user can do about it. */
enum entry_origin {
    ORIGIN_KEYHOLE, /* made for the sandbox: it shows nothing of the host */
    ORIGIN_SYSTEM,
    ORIGIN_PROGRAMS, /* under the user's home, or in /opt */
    ORIGIN_HOME,
    ORIGIN_WORKING_FOLDER,
    ORIGIN_SHARE,
    ORIGIN_REPOSITORY, /* the rest of the working folder's repository, or a git folder */
    ORIGIN_OBJECTS,    /* git's, on the host */
};

/* What view_fill_trust() is to write to an entry's descriptor. */
enum entry_trust {
    TRUST_NONE,
    TRUST_AUTHORITY,
    TRUST_BUNDLE,
    TRUST_JAVA_STORE,
    TRUST_NSS_STORE,
    TRUST_KIND_COUNT,
};

struct view_entry {
    enum entry_kind kind;
    enum entry_origin origin;
    enum entry_trust trust;
    char *target;              /* inside */
    char *source;              /* on the host, canonical; or null */
    int descriptor;            /* or -1 */
    struct stat status;        /* of the descriptor, if it is from the host */
    bool is_executable;        /* for ENTRY_FILE */
    const struct share *share; /* that asked for it, or null; valid as long as the options */
};

/* {0} is an empty view. */
struct view {
    struct view_entry *entries; /* in the order of mounting */
    size_t count;
    size_t system_count;        /* they come first */
    const char *working_folder; /* these two are targets of entries */
    const char *home;
    const char *state_folder; /* the options' */
    int home_lock;            /* from home_use(), if it is positive */
    int namespaces; /* a pidfd for the process in whose namespaces the overlays are; else 0 */
};

struct view_options {
    const char *state_folder; /* canonical */
    const char *control_folder;
    const char *home;       /* the user's, whose place the sandbox's own home takes */
    const char *repository; /* the top of the work tree that holds the working folder, or null */
    const struct share *shares;
    size_t share_count;
    const struct variable *files; /* client_files.h */
    size_t file_count;
};

/* For the current working folder. Whether or not this succeeds, free `view`. */
MUST_CHECK bool view_make(const struct view_options *options, struct view *view,
                          struct error *error);
/*
 * The files that hold our CA are empty until this, so that the CA can be made meanwhile. It closes
 * them, so call it after sandbox_new().
 */
MUST_CHECK bool view_fill_trust(struct view *view, struct slice authority_pem, struct error *error);
/* Reads for view_finish() the files of /etc that are still as the distribution ships them. */
void view_read_stock_files(const struct view *view, struct buffer *stock);
/* Adds what must give way to all else. Call it once the workspace has filled the view. */
MUST_CHECK bool view_finish(struct view *view, struct slice stock, struct error *error);
/* Once the sandbox has its own. They would keep the overlays, and all that those hold, in use. */
void view_close_descriptors(struct view *view);
void view_free(struct view *view);
/* Adds the variables that this view's clients need, beyond those of environment.h. */
void view_set_variables(const struct view *view, struct words *environment);

/* The entry through which the host's file or folder at a canonical path shows, or null. */
const struct view_entry *view_find(const struct view *view, const char *path);
/* The entry through which the sandbox can write to what is at a canonical path, or null. */
const struct view_entry *view_find_writer(const struct view *view, const char *path);
/* The same for the folder that holds it, through which the sandbox could replace it. */
const struct view_entry *view_find_replacer(const struct view *view, const char *path);
/* Where inside view_find_writer()'s entry shows the path, for the caller to free; or null. */
char *view_writable_target(const struct view *view, const char *path);
/* The sandbox's home. */
const struct view_entry *view_find_home(const struct view *view);
bool view_has_target(const struct view *view, const char *target);
/* Whether an absolute path leads to the same file or folder inside as on the host. */
bool view_shows(const struct view *view, const char *path);

static inline bool view_entry_is_chosen(const struct view_entry *entry)
{
    return entry->origin == ORIGIN_WORKING_FOLDER || entry->origin == ORIGIN_SHARE ||
           entry->origin == ORIGIN_REPOSITORY;
}

/* For the files that build a view. A new entry is valid until the next is added. */

struct view_entry *view_add(struct view *view, enum entry_kind kind, const char *target);
/* With a null `target`, it appears at its canonical path. */
MUST_CHECK struct view_entry *view_add_from_host(struct view *view, enum entry_kind kind,
                                                 enum entry_origin origin, const char *path,
                                                 const char *target, struct error *error);
MUST_CHECK bool view_add_text(struct view *view, enum entry_kind kind, const char *target,
                              struct slice text, struct error *error);
MUST_CHECK bool view_add_trust(struct view *view, enum entry_kind kind, const char *target,
                               enum entry_trust trust, struct error *error);
/* `folder` is taken literally. The caller frees `matches` with globfree(). */
void view_glob(const char *folder, const char *pattern, glob_t *matches);
/* Does nothing unless the host has a link at `path`. */
void view_copy_link(struct view *view, const char *path, const char *target);
/* Copies the links on the way along `path`, except those in the home. */
void view_copy_links(struct view *view, const char *path);
/* If `path` goes through links, shows the programs that are shown at its end at that path too. */
void view_name_programs(struct view *view, const char *path);
/* The same for all that is shared, at the paths that the user gave. */
MUST_CHECK bool view_name_shares(struct view *view, struct error *error);
/* Whether an entry other than the home or a scratch folder decides what is at `target`. */
bool view_is_taken(const struct view *view, const char *target);
/* Whether any entry is at `folder` or under it. */
bool view_has_within(const struct view *view, const char *folder);
/* Whether a canonical path lies in the working folder of this run or of an earlier one. */
bool view_was_worked_in(const struct view *view, const char *path);
/* Where `path` leads on the host, to be freed; null if a sandbox could have chosen that. */
char *view_resolve_fixed(const struct view *view, const char *path);
void view_entry_free(struct view_entry *entry);
/* Restores the order of mounting after entries were added. */
void view_sort(struct view *view);
/* If the last entry is from /etc, replaces it by its world-readable parts, or refuses it. */
MUST_CHECK bool view_keep_public(struct view *view, struct error *error);
/* Toolchains and agents. Call it once the view has all that is writable. */
void view_add_programs(struct view *view, const struct view_options *options);
/* The files above the working folder that tell version managers what to run. */
MUST_CHECK bool view_add_versions(struct view *view, struct error *error);
/* The user and their group, if the host has them from a name service. */
MUST_CHECK bool view_add_account(struct view *view, struct error *error);
/* Those from view_read_stock_files() whose places are still free. */
MUST_CHECK bool view_add_stock_files(struct view *view, struct slice stock, struct error *error);
/* Call it last. It writes to the sandbox's home. */
MUST_CHECK bool view_add_for_clients(struct view *view, const struct view_options *options,
                                     struct error *error);
/* All that is the same for every working folder. */
MUST_CHECK bool view_add_system(struct view *view, struct error *error);
