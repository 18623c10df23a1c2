#include "cli/agents/agents.h"

#include "config/preset.h"
#include "lib/base/memory.h"

/*
 * Variables, MCP servers, hooks, model providers and helper commands are in no list of keys: people
 * keep credentials in them, in forms that cannot be told from other text.
 */

/* clang-format off */
static const char *const claude_files[] = {
    "CLAUDE.md", "keybindings.json", "rules", "commands", "agents", "output-styles", "themes",
    "skills", NULL,
};

static const char *const claude_keys[] = {
    "model", "effortLevel", "alwaysThinkingEnabled", "showThinkingSummaries", "outputStyle",
    "language", "theme", "editorMode", "verbose", "viewMode", "tui", "autoCompactEnabled",
    "autoMemoryEnabled", "attribution", "includeCoAuthoredBy", "includeGitInstructions",
    "cleanupPeriodDays", "respectGitignore", "spinnerTipsEnabled", "spinnerVerbs",
    "showTurnDuration", "prefersReducedMotion", "syntaxHighlightingDisabled",
    "terminalProgressBarEnabled", "preferredNotifChannel", "promptSuggestionEnabled",
    "permissions.allow", "permissions.ask", "permissions.deny", "permissions.defaultMode",
    "permissions.disableBypassPermissionsMode", "skipDangerousModePermissionPrompt", NULL,
};

const char *const claude_state_keys[] = {
    "theme", "editorMode", "verbose", "autoCompactEnabled", "preferredNotifChannel",
    "shiftEnterKeyBindingInstalled", "bypassPermissionsModeAccepted", NULL,
};

static const char *const codex_files[] = {
    "AGENTS.md", "AGENTS.override.md", "prompts", "skills", NULL,
};

static const char *const codex_keys[] = {
    "model", "review_model", "model_reasoning_effort", "plan_mode_reasoning_effort",
    "model_reasoning_summary", "model_verbosity", "model_context_window",
    "model_auto_compact_token_limit", "service_tier", "personality", "developer_instructions",
    "approval_policy", "sandbox_mode", "sandbox_workspace_write.network_access", "file_opener",
    "hide_agent_reasoning", "show_raw_agent_reasoning", "project_doc_max_bytes",
    "project_doc_fallback_filenames", "history.persistence", "features.*", "notice.*",
    "notice.model_migrations", "tui.*", "tui.keymap", "tui.model_availability_nux", NULL,
};

static const char *const gemini_files[] = {
    "GEMINI.md", "keybindings.json", "commands", "agents", "skills", NULL,
};

static const char *const gemini_keys[] = {
    "general.preferredEditor", "general.vimMode", "general.defaultApprovalMode",
    "general.enableNotifications", "general.checkpointing", "general.plan.enabled",
    "general.sessionRetention", "output.format", "ui", "model", "context.fileName",
    "context.importFormat", "context.fileFiltering", "tools.core", "tools.allowed",
    "tools.confirmationRequired", "tools.exclude", "security.disableYoloMode",
    "security.disableAlwaysAllow", "privacy.usageStatisticsEnabled", "skills.enabled",
    "skills.disabled", "ide.hasSeenNudge", NULL,
};
/* clang-format on */

const struct agent agents[] = {
    {AGENT_CLAUDE, "claude", "anthropic", ".claude", "CLAUDE_CONFIG_DIR", "", claude_files, false,
     "settings.json", claude_keys},
    {AGENT_CODEX, "codex", "openai", ".codex", "CODEX_HOME", "", codex_files, true, "config.toml",
     codex_keys},
    {AGENT_GEMINI, "gemini", "gemini", ".gemini", "GEMINI_CLI_HOME", "/.gemini", gemini_files, true,
     "settings.json", gemini_keys},
};
const size_t agent_count = COUNT_OF(agents);

const struct agent *agent_find(const char *command)
{
    const char *slash = strrchr(command, '/');
    for (size_t i = 0; i < agent_count; i++) {
        if (strcmp(slash ? slash + 1 : command, agents[i].command) == 0)
            return &agents[i];
    }
    return NULL;
}

const struct preset_use *policy_find_preset(const struct policy *policy, const char *name)
{
    const struct preset_use *use = policy->presets;
    while (use && strcmp(use->preset->name, name) != 0)
        use = use->next;
    return use;
}
