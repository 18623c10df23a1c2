#include "sandbox/workspace/git/settings.h"

#include <fnmatch.h>

/* Patterns for fnmatch(3), with FNM_EXTMATCH. None of these can hold a key or name a program. */
static const char *const shown_anywhere[] = {
    "@(user|author|committer).@(name|email)",
    "core.@(autocrlf|eol|safecrlf|whitespace|quotepath|commentchar|abbrev|compression)",
    "@(advice|am|apply|branch|checkout|clean|color|column|grep|i18n|log|pretty|pull).*",
    "@(rebase|rerere|revert|stash|status).*",
    "blame.@(date|coloring|showemail)",
    "commit.@(verbose|cleanup|status)",
    "diff.@(algorithm|colormoved*|context|indentheuristic|mnemonicprefix|noprefix|rename*)",
    "diff.@(submodule|ignoresubmodules|wordregex|*.xfuncname)",
    "fetch.@(prune|prunetags|parallel|recursesubmodules|all)",
    "init.defaultbranch",
    "merge.@(conflictstyle|ff|log|renames|renamelimit|autostash)",
    "push.@(default|autosetupremote|followtags|recursesubmodules)",
    "safe.directory",
    "submodule.recurse",
    "tag.sort",
};

/* URLs among these have their logins masked. */
static const char *const shown_if_local[] = {
    "core.@(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree)",
    "core.@(hookspath|precomposeunicode|sparsecheckout|sparsecheckoutcone)",
    "extensions.*",
    "index.sparse",
    "lfs.@(url|pushurl|repositoryformatversion|fetchinclude|fetchexclude|*.access)",
    "remote.pushdefault",
    "remote.*.@(url|pushurl|fetch|push|tagopt|prune|mirror|promisor|partialclonefilter)",
    "remote.*.@(gh-resolved|lfsurl)",
    "submodule.active",
    "submodule.*.@(url|active|branch|ignore|shallow)",
    "blame.ignorerevsfile",
    "commit.template",
};

static const char *const harmless[] = {
    "user.@(name|email)",
    "branch.?*.@(merge|rebase|description|vscode-merge-base|gh-merge-base)",
    "core.@(sparsecheckout|sparsecheckoutcone)",
    "extensions.worktreeconfig",
    "index.sparse",
    "lfs.repositoryformatversion",
    "pull.@(rebase|ff)",
    "push.@(default|autosetupremote)",
};

static bool matches(const char *pattern, const char *key)
{
    return fnmatch(pattern, key, FNM_EXTMATCH) == 0;
}

static bool matches_any(const char *const *patterns, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (matches(patterns[i], key))
            return true;
    }
    return false;
}

bool setting_is_shown(const char *key, const char *value, bool is_local)
{
    /* One that starts with ! is a shell command, and -c can set a header with a token in it. */
    if (matches("alias.*", key))
        return ascii_is_letter(value[0]);
    if (matches("filter.lfs.@(clean|smudge|process|required)", key))
        return matches("@(true|git-lfs *)", value);
    /* The sandbox has no key for ssh, and a login would be a placeholder where none is bound. */
    if (matches("url.http?(s)://*.@(insteadof|pushinsteadof)", key))
        return !strchr(key, '@');
    return matches_any(shown_anywhere, COUNT_OF(shown_anywhere), key) ||
           (is_local && matches_any(shown_if_local, COUNT_OF(shown_if_local), key));
}

bool setting_is_structural(const char *key)
{
    return matches("core.@(repositoryformatversion|filemode|logallrefupdates|symlinks)", key) ||
           matches("extensions.@(objectformat|refstorage)", key);
}

/* git takes a remote that it does not know for a URL or a path. */
static bool names_known_remotes(struct slice names, const struct values *host)
{
    bool ok = true;
    for (struct slice name; ok && slice_next(&names, '\0', &name);) {
        SCOPED_STRING key = format_string("remote.%.*s.url", SLICE_PRINT(name));
        ok = slice_is(name, ".") || values_get(host, key).length;
    }
    return ok;
}

/* The user's git prints some of them, and a value that it cannot read would stop it altogether. */
static bool is_plain(const char *key, struct slice values)
{
    for (size_t i = 0; i < values.length; i++) {
        uint8_t byte = (uint8_t)values.data[i];
        if ((byte < ' ' && byte != '\0' && byte != '\n') || byte == 0x7f)
            return false;
    }
    bool ok = true;
    bool is_text = matches("@(user.*|*.merge|*.description|*-merge-base)", key);
    for (struct slice value; ok && !is_text && slice_next(&values, '\0', &value);) {
        ok = matches("push.default", key)
                 ? matches("@(nothing|current|upstream|simple)", value.data)
                 : matches("@(true|false|0|1)", value.data) ||
                       (matches("pull.ff", key) && slice_is(value, "only")) ||
                       (matches("*.rebase", key) && slice_is(value, "merges"));
    }
    return ok;
}

bool setting_is_harmless(const struct change *change, const struct values *host)
{
    if (matches("branch.?*.@(remote|pushremote)", change->name))
        return names_known_remotes(change->after.value, host);
    return matches_any(harmless, COUNT_OF(harmless), change->name) &&
           is_plain(change->name, change->after.value);
}

static void put_quoted(struct buffer *config, struct slice text)
{
    buffer_put_u8(config, '"');
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (c == '"' || c == '\\' || c == '\n')
            buffer_put_u8(config, '\\');
        buffer_put_u8(config, c == '\n' ? 'n' : (uint8_t)c);
    }
    buffer_put_u8(config, '"');
}

void setting_write(struct buffer *config, const char *key, struct slice value)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    if (!first)
        return;
    buffer_printf(config, "[%.*s", (int)(first - key), key);
    if (first != last) {
        buffer_put_u8(config, ' ');
        put_quoted(config, slice_bytes(first + 1, (size_t)(last - first - 1)));
    }
    buffer_printf(config, "]\n\t%s = ", last + 1);
    put_quoted(config, value);
    buffer_put_u8(config, '\n');
}
