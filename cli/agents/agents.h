/* The coding agents that keyhole knows by name, and which of their files hold no credential. */
#pragma once

#include "policy/policy.h"

enum agent_kind {
    AGENT_CLAUDE,
    AGENT_CODEX,
    AGENT_GEMINI,
};

/*
 * The lists end with a null. A key is a dotted path, and covers all that is under it. In a TOML
 * file, a last * stands for each value that is directly in that table.
 */
struct agent {
    enum agent_kind kind;
    const char *command;
    const char *preset;
    const char *folder;   /* under the home */
    const char *variable; /* that moves the folder on the host */
    const char *under_variable;
    const char *const *files; /* in the folder; each may be a folder itself */
    bool reads_shared_skills;
    const char *settings; /* in the folder */
    const char *const *keys;
};

#define SHARED_SKILLS ".agents/skills"

extern const struct agent agents[];
extern const size_t agent_count;
/* Of ~/.claude.json, which also has the account and each project's history. */
extern const char *const claude_state_keys[];

/* By the command's last component, or null. */
const struct agent *agent_find(const char *command);
/* The policy's use of a preset, or null. */
const struct preset_use *policy_find_preset(const struct policy *policy, const char *name);
