/* The preset that takes a GitHub repository in place of a host, and its `struct github_policy`. */
#include "config/preset.h"
#include "config/secret_draft.h"
#include "policy/github.h"

bool preset_takes_repository(const struct preset *preset)
{
    return strstr(preset->text, REPOSITORY_TOKEN) != NULL;
}

/* The text is never quoted, since a remote's URL may hold a token. */
bool preset_parse_repository(struct slice text, struct arena *arena, struct mirror *mirror,
                             struct error *error)
{
    text = slice_without_suffix(text, SLICE(".git"));
    SCOPED(buffer_free) struct buffer name = {0};
    for (size_t i = 0; i < text.length; i++)
        buffer_put_u8(&name, (uint8_t)ascii_lower(text.data[i]));
    *mirror = (struct mirror){SCHEME_HTTPS, .host = arena_copy(arena, buffer_slice(&name))};
    if (slice_ends_with(text, SLICE("/*"))) {
        buffer_truncate(&name, text.length - 1);
        buffer_append(&name, SLICE("any"));
    }
    return github_is_repository(buffer_slice(&name)) ||
           error_set(error, "this is not a repository on GitHub; write OWNER/REPO, or OWNER/* for "
                            "all of one owner's");
}

void preset_choose_repository(const struct policy_draft *draft, struct preset_use *use)
{
    const struct policy_source *source = draft->source;
    use->takes_origin = !use->mirror.host.length && source->origin.length;
    if (!use->mirror.host.length)
        use->mirror.host = arena_copy(&draft->policy->arena,
                                      source->is_for_advice ? SLICE("*/*") : source->origin);
    use->lacks_repository = use->mirror.host.length == 0;
}

void preset_add_repository(const struct policy_draft *draft, const struct preset_use *use)
{
    struct policy *policy = draft->policy;
    const struct policy_source *source = draft->source;
    if (!policy->github)
        policy->github = arena_array(&policy->arena, 1, sizeof *policy->github);
    struct github_policy *github = policy->github;
    struct slice *names = arena_array(&policy->arena, github->repository_count + 1, sizeof *names);
    for (size_t i = 0; i < github->repository_count; i++)
        names[i] = github->repositories[i];
    names[github->repository_count++] = use->mirror.host;
    github->repositories = names;

    const struct secret *token = draft_find_secret(draft, use->secret);
    github->placeholder = token->placeholder;
    github->permits_mutations = !token->has_own_rules;
    github->takes_push_flag = source->has_working_folder;
    if (source->checkout.length && github_covers(github, source->origin)) {
        github->origin = arena_copy(&policy->arena, source->origin);
        github->checkout = arena_copy(&policy->arena, source->checkout);
    }
}

bool presets_take_repository(const struct policy *policy)
{
    const struct preset_use *use = policy->presets;
    while (use && !preset_takes_repository(use->preset))
        use = use->next;
    return use != NULL;
}

bool presets_check_repository(const struct policy *policy, struct error *error)
{
    for (const struct preset_use *use = policy->presets; use; use = use->next) {
        const char *name = use->preset->name;
        if (use->lacks_repository)
            return error_set(error,
                             "the %s preset needs a repository; write --preset %s=OWNER/REPO, or "
                             "\"presets: [%s=OWNER/REPO]\" in the policy (only `keyhole run` can "
                             "do without, if it starts in a folder whose origin is on GitHub)",
                             name, name, name);
    }
    return true;
}
