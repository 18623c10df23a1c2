#include "cli/login/service.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/preset.h"
#include "lib/base/file.h"
#include "policy/login.h"

#define CODEX_PORT "1455"
#define MCP_PORT "1456"

/* For sh, with the server's URL as $0. */
static const char claude_script[] =
    "export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1; "
    "claude mcp add --transport http --callback-port " MCP_PORT " server \"$0\" >/dev/null && "
    "exec claude mcp login server";

static bool is_installed(const char *program)
{
    for (struct slice folder, rest = slice_of(getenv("PATH")); slice_next(&rest, ':', &folder);) {
        if (access(PATH("%.*s/%s", SLICE_PRINT(folder), program), X_OK) == 0)
            return true;
    }
    return false;
}

/*
 * Every rule is in a capture's `to`, so every reply passes the broker. The last capture is the one
 * that takes the tokens, and their placeholders work only for `uses`.
 */
static void write_policy(struct login_service *service, const char *endpoints, const char *reaches,
                         const char *uses)
{
    buffer_printf(&service->policy,
                  "capture:\n"
                  "  reach: {like: oauth, from: [%s], to: [%s], exclusive: false, wildcard: true}\n"
                  "  login: {like: oauth, from: [%s], to: [%s], exclusive: false}\n",
                  endpoints, reaches, endpoints, uses);
}

static void plan_codex(struct login_service *service, bool uses_device_code)
{
    write_policy(service, "POST auth.openai.com/oauth/token",
                 "POST auth.openai.com/oauth/token, POST auth.openai.com/api/accounts/deviceauth/*",
                 "GET chatgpt.com/backend-api/wham/accounts/check");
    service->keys[0] = "OPENAI_API_KEY";
    service->keys[1] = "CODEX_API_KEY";
    service->clients = "codex";
    service->port = uses_device_code ? NULL : CODEX_PORT;
    if (is_installed("codex"))
        WORDS_ADD(&service->command, "codex", "login", uses_device_code ? "--device-auth" : NULL);
}

/* Without prompts, gh shows a device code and asks nothing about git. */
static void plan_gh(struct login_service *service)
{
    write_policy(service, "POST github.com/login/oauth/access_token",
                 "POST github.com/login/device/code, POST github.com/login/oauth/access_token",
                 "POST api.github.com/graphql, GET api.github.com/, GET api.github.com/user");
    service->keys[0] = "GITHUB_TOKEN";
    service->keys[1] = "GH_TOKEN";
    service->clients = "gh";
    if (is_installed("gh"))
        WORDS_ADD(&service->command, "env", "GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1", "gh",
                  "auth", "login", "--web", "--hostname", "github.com");
}

/* The server names its authorization server only during the login, and that may be any host. */
static bool plan_mcp(struct login_service *service, struct slice written, struct error *error)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct mirror server;
    if (!written.length || !mirror_parse(written, &arena, &server, error) ||
        server.scheme != SCHEME_HTTPS)
        return error_set(error, "write the server's URL with no query, as in "
                                "mcp=https://mcp.example.com/mcp");
    buffer_printf(&service->preset, "=%s", server.host.data);
    const char *url = arena_format(&arena, "https://%s%s", server.host.data,
                                   slice_ends_with(written, SLICE("/")) ? "/" : "");
    const char *reaches =
        arena_format(&arena, "'*', 'https://%.*s'", SLICE_PRINT(slice_before(server.host, '/')));
    write_policy(service, "'POST */**/token'", reaches, arena_format(&arena, "'%s'", url));
    service->clients = "claude or codex";
    service->port = MCP_PORT;
    if (is_installed("claude"))
        WORDS_ADD(&service->command, "sh", "-c", claude_script, url);
    else if (is_installed("codex"))
        WORDS_ADD(&service->command, "codex", "-c",
                  arena_format(&arena, "mcp_oauth_callback_port=%s", MCP_PORT), "-c",
                  arena_format(&arena, "mcp_servers.server.url=\"%s\"", url), "mcp", "login",
                  "server");
    return true;
}

static bool explain_absence(struct slice name, struct error *error)
{
    if (slice_is(name, "anthropic") || slice_is(name, "claude"))
        return error_set(error,
                         "keyhole does not handle Claude's login. Store an API key with "
                         "`keyhole secret set ANTHROPIC_API_KEY`; or check your plan's terms, "
                         "run `claude setup-token`, and store that as "
                         "CLAUDE_CODE_OAUTH_TOKEN");
    if (slice_is(name, "gemini"))
        return error_set(error,
                         "keyhole does not handle Google's login, whose terms restrict other "
                         "software's use of it. Store an API key with `keyhole secret set "
                         "GEMINI_API_KEY`");
    return error_set(error,
                     "there are logins for openai, github and mcp=URL, and none for \"%.*s\"; "
                     "store a key with `keyhole secret set`",
                     SLICE_PRINT(name));
}

bool login_service_find(const char *preset, bool uses_device_code, struct login_service *service,
                        struct error *error)
{
    struct slice name;
    struct slice host;
    bool has_host = slice_cut(slice_of(preset), '=', &name, &host);
    if (slice_is(name, "codex"))
        name = SLICE("openai");
    if (slice_is(name, "gh") || slice_is(name, "github-write"))
        name = SLICE("github");
    buffer_append(&service->preset, name);

    if (slice_is(name, "openai") && !has_host)
        plan_codex(service, uses_device_code);
    else if (slice_is(name, "github") && !has_host)
        plan_gh(service);
    else if (!slice_is(name, "mcp"))
        return explain_absence(slice_of(preset), error);
    else if (uses_device_code)
        return error_set(error, "MCP clients have no device code; leave out --device");
    else if (!plan_mcp(service, host, error))
        return false;
    login_write_name(buffer_slice(&service->preset), &service->name);
    return true;
}

void login_service_free(struct login_service *service)
{
    buffer_free(&service->preset);
    buffer_free(&service->name);
    buffer_free(&service->policy);
    words_free(&service->command);
}
