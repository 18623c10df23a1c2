/*
 * Presets: the policy files in config/presets/, built into the program, and the user's own. They
 * are read after the policy's files, and have a few keys that those lack; docs/formats.md describes
 * those.
 */
#pragma once

#include "config/section.h"
#include "policy/login.h"

struct preset {
    const char *name;
    const char *text;
    const char *path; /* null for one that is built in */
};

extern const struct preset presets[];
extern const size_t preset_count;
/* The text of config/captures.yaml. */
extern const char built_in_captures[];

/* Where a preset with no host of its own is pointed. All in canonical form. */
struct mirror {
    enum scheme scheme;
    bool has_scheme;             /* as written */
    struct slice host;           /* host[:port][/path], with no slash at the end; empty for none */
    struct slice host_with_port; /* the same, with even a default port */
};

/* One preset that a policy uses. */
struct preset_use {
    const struct preset *preset;
    struct mirror mirror;      /* if it takes a repository, `host` is that */
    struct position position;  /* where it was asked for */
    struct slice text;         /* with the mirror filled in; empty until it is read */
    struct slice secret;       /* the name of the one that it uses; empty for none */
    bool lacks_secret;         /* it cannot work until `secret` is stored */
    struct slice other_names;  /* that would do as well, for a message */
    const char **secret_names; /* all of them, and a null; only if it lacks its secret */
    struct slice login;        /* what `keyhole login` takes for it; or empty */
    struct slice passed_over;  /* the next stored secret that it could have used; or empty */
    bool takes_origin;         /* its repository is the working folder's */
    bool lacks_repository;     /* so it adds only the presets that it builds on */
    struct preset_use *next;
};

/* Reads [SCHEME://]HOST[:PORT][/PATH]. What it accepts is safe within YAML's quotes and a rule. */
MUST_CHECK bool mirror_parse(struct slice text, struct arena *arena, struct mirror *mirror,
                             struct error *error);

/* Reads the user's own preset of that name or path, unless the policy has it. Null on failure. */
MUST_CHECK const struct preset *preset_file_find(struct policy_draft *draft, struct slice name,
                                                 struct position position, struct error *error);
/* Whether a client's file may have this name: PATH, ~/PATH, /etc/PATH or ../NAME, all plain. */
bool client_file_name_is_valid(struct slice name);

/* Notes NAME or NAME=HOST for presets_apply(). Asking twice is the same as asking once. */
MUST_CHECK bool presets_request(struct policy_draft *draft, struct slice text,
                                struct position position, struct error *error);
/* Adds all that was requested to the policy, once the user's own secrets are known. */
MUST_CHECK bool presets_apply(struct policy_draft *draft, struct error *error);

/* For commands that need the secrets: an error names the `keyhole secret set` that is missing. */
MUST_CHECK bool presets_check_secrets(const struct policy *policy, struct error *error);

/* A preset with this in its text takes OWNER/REPO in place of a host. */
#define REPOSITORY_TOKEN "{repository}"

bool preset_takes_repository(const struct preset *preset);
bool presets_take_repository(const struct policy *policy);
/* For commands that put a policy in force: an error says how to name the one that is missing. */
MUST_CHECK bool presets_check_repository(const struct policy *policy, struct error *error);
MUST_CHECK bool preset_parse_repository(struct slice text, struct arena *arena,
                                        struct mirror *mirror, struct error *error);
/* Before the preset is read: if none is named, takes the working folder's. */
void preset_choose_repository(const struct policy_draft *draft, struct preset_use *use);
/* After it is read. */
void preset_add_repository(const struct policy_draft *draft, const struct preset_use *use);

/* For the readers of a preset's keys. `draft` comes first, so a section's reader takes it too. */
struct preset_draft {
    struct policy_draft draft;
    struct preset_use *use;
    struct slice placeholder;     /* of its secret, within "credential" */
    struct login_profile profile; /* the same, if that is a login */
};

node_reader preset_read_allow_for_host;
node_reader preset_read_credential;
node_reader preset_read_variables;
node_reader preset_read_files;
node_reader preset_read_files_without_tool;

/* A copy of `text` in `arena`, with each `token` replaced. */
struct slice preset_fill_in(struct arena *arena, struct slice text, const char *token,
                            struct slice value);
#define PRESET_FILLED_LIMIT ((size_t)1 << 20)
/*
 * The preset's text with its host in place of the tokens that docs/formats.md lists. It may be cut
 * short once it is over the limit.
 */
struct slice preset_fill_in_mirror(struct policy *policy, const struct preset_use *use);
