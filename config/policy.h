/* Compiling a policy from its file, the flags and the presets. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"
#include "lib/url/destination.h"
#include "policy/policy.h"

#define POLICY_FILE_LIMIT ((size_t)16 << 20)

#define POLICY_LAYER_LIMIT 16

/* A file that is read after the first. Its members mean what the source's do. */
struct policy_layer {
    struct slice file;
    struct slice text;
    struct slice folder;
};

/* The team's service of `run --via`. */
struct service_source {
    struct destination address;
    const char *ticket_file; /* absolute */
    struct slice settings;   /* as it sent them; empty until they are fetched */
};

/* What becomes of a request that no rule names. */
enum unknown {
    UNKNOWN_UNSET,
    UNKNOWN_REFUSE,
    UNKNOWN_ASK,
};

/* UNKNOWN_UNSET for any word but "refuse" and "ask". */
enum unknown unknown_parse(struct slice word);

/* All that a policy is made from. policy_parse() copies what it keeps, and digests it all. */
struct policy_source {
    struct slice name;   /* the file's name without folder and extension, or "default" */
    struct slice file;   /* for messages */
    struct slice text;   /* empty without a file */
    struct slice folder; /* absolute; relative paths start here */
    struct slice home;   /* for ~/ */
    const struct policy_layer *layers;
    size_t layer_count;        /* less than POLICY_LAYER_LIMIT */
    const struct slice *allow; /* rules from --allow */
    size_t allow_count;
    const struct slice *presets; /* NAME or NAME=HOST, from --preset */
    size_t preset_count;
    const struct slice *pushes; /* patterns from --push */
    size_t push_count;
    const struct slice *stored; /* the names of the secrets in the store */
    size_t stored_count;
    uint8_t seed[POLICY_SEED_SIZE]; /* the installation's; default placeholders derive from it */
    bool is_learning;               /* from `run --learn`; no key of the file sets it */
    /* For a preset that was given no host; may be null. Its answers must not change. */
    bool (*find_hosts)(const char *preset, struct words *urls, struct error *error);
    enum unknown unknown;                 /* from --unknown, which overrides the key */
    const struct service_source *service; /* or null */
    struct slice login_folder;            /* for `read_file` too: see policy/login.h; or empty */
    /* Under `keyhole login`, the policy's text. The files then give only their `upstream`. */
    struct slice login_policy;

    /* For the user's own presets. With no `read_file` there are none. */
    struct slice preset_folder; /* where a name is looked for; or empty */
    bool (*read_file)(const char *path, size_t limit, struct buffer *contents, struct error *error);

    /* For github-write. */
    bool has_working_folder; /* false under `serve` */
    struct slice origin;     /* that folder's, as OWNER/REPO; or empty */
    struct slice checkout;   /* the ref of its branch, if that may be pushed; or empty */
    bool is_for_advice;      /* it is never in force, and stands for any repository */
};

/* The file of that index, from 0 for the first to `layer_count`. */
static inline struct policy_layer policy_source_layer(const struct policy_source *source,
                                                      size_t index)
{
    return index ? source->layers[index - 1]
                 : (struct policy_layer){source->file, source->text, source->folder};
}

/* A message about the file has the form FILE:LINE:COLUMN: cause; fix. */
MUST_CHECK struct policy *policy_parse(const struct policy_source *source, struct error *error);
