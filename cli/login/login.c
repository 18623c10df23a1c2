/* keyhole login and keyhole logout. See docs/logins.md. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/login/saver.h"
#include "cli/login/service.h"
#include "cli/run/run.h"
#include "config/state.h"
#include "credentials/store/store.h"
#include "sandbox/files/homes.h"
#include "sandbox/workspace/tree.h"
#include "sandbox/workspace/workspace.h"

static const char login_help[] =
    "usage: keyhole login PRESET [FLAG]... [-- COMMAND [ARGUMENT]...]\n"
    "\n"
    "Runs a client's own login in a sandbox that is then deleted, and stores the tokens. The\n"
    "client gets placeholders, now and in later runs with that preset. PRESET is openai, for\n"
    "Codex with a ChatGPT account; github, for gh; or mcp=URL, for a remote MCP server, through\n"
    "claude or codex. COMMAND takes the place of the usual client.\n"
    "\n"
    "  --device             have Codex show a code, for a browser on another machine\n"
    "  -c FILE              take `upstream` from this policy, and not the default one\n"
    "  --share PATH         also show this, read-only; may be repeated\n"
    "  --publish PORT       where the browser comes back to COMMAND (default: 1455, or 1456 for "
    "MCP)\n"
    "  --audit FILE         the audit log (default: audit.jsonl in the state folder)\n"
    "\n"
    "examples:\n"
    "  keyhole login openai\n"
    "  keyhole login mcp=https://mcp.example.com/mcp\n"
    "  keyhole login github -- gh auth login --web --scopes workflow\n";

static const char logout_help[] =
    "usage: keyhole logout PRESET\n"
    "\n"
    "Removes what `keyhole login` has stored. A running sandbox loses it within five minutes.\n"
    "The service is not told, so to revoke the login, use its settings.\n"
    "\n"
    "examples:\n"
    "  keyhole logout openai\n";

struct request {
    const char *preset;
    bool uses_device_code;
    const char *port;
    struct words arguments; /* for `run` */
    char **command;         /* ends with a null, and may be empty */
};

/* The run starts in another folder. */
static bool take_path(struct request *request, struct arguments *arguments, const char *flag)
{
    const char *path = NULL;
    if (!arguments_value(arguments, flag, &path))
        return false;
    SCOPED_STRING here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    WORDS_ADD(&request->arguments, flag);
    words_add_format(&request->arguments, "%s%s%s", here ? here : "", here ? "/" : "", path);
    return true;
}

static void read_flags(struct request *request, int argc, char **argv)
{
    struct arguments arguments = {argc, argv, login_help, .usage_status = EXIT_USAGE};
    WORDS_ADD(&request->arguments, "login", "--name", "login", "--no-settings");
    if (argc > 1 && argv[1][0] != '-')
        request->preset = arguments_operand(&arguments);
    while (arguments_next(&arguments)) {
        if (!arguments_switch(&arguments, "--device", &request->uses_device_code) &&
            !arguments_once(&arguments, "--publish", &request->port, "") &&
            !take_path(request, &arguments, "-c") && !take_path(request, &arguments, "--share") &&
            !take_path(request, &arguments, "--audit"))
            arguments_reject(&arguments);
    }
    if (!request->preset)
        arguments_fail(&arguments, "first name what to log in to: openai, github or mcp=URL");
    if (strcmp(argv[arguments.next - 1], "--") != 0)
        arguments_end(&arguments);
    request->command = argv + arguments.next;
}

static bool add_client(struct request *request, const struct login_service *service,
                       struct error *error)
{
    char **command = *request->command ? request->command : service->command.items;
    const char *port = request->port ? request->port : service->port;
    if (!command)
        return error_set(error, "this login needs %s, which is not in PATH", service->clients);
    if (port)
        WORDS_ADD(&request->arguments, "--publish", port);
    WORDS_ADD(&request->arguments, "--");
    words_add_all(&request->arguments, (const char *const *)command);
    return true;
}

/* An empty working folder, which gives the sandbox a new home too. */
static char *enter_new_folder(struct error *error)
{
    const char *parent = getenv("TMPDIR");
    struct path path = path_format("%s/keyhole-login-XXXXXX", parent && *parent ? parent : "/tmp");
    char *folder = mkdtemp(path.text) && chdir(path.text) == 0 ? getcwd(NULL, 0) : NULL;
    if (!folder)
        error_format_system(error, "cannot make %s", path.text);
    return folder;
}

static bool remove_folder(const char *path, struct error *error)
{
    const char *name = strrchr(path, '/');
    SCOPED_DESCRIPTOR parent = tree_open_root(PATH("%.*s/", (int)(name - path), path), error);
    return parent < 0 || tree_remove(parent, name) || error_system(error, "%s", path);
}

static void remove_sandbox(const char *state, const char *folder)
{
    SCOPED_STRING home = home_path(state, folder);
    SCOPED_STRING storage = path_in_state(state, "workspaces", folder);
    struct error error;
    bool has_home = access(home, F_OK) == 0;
    if ((has_home && !(workspace_take_rights(&error) && home_remove(home, &error))) ||
        !remove_folder(storage, &error) || !remove_folder(folder, &error))
        report("warning: the login's sandbox is not all removed: %s", error.message);
}

static void warn_of_keys(const char *state, struct login_service *service)
{
    for (size_t i = 0; i < COUNT_OF(service->keys) && service->keys[i]; i++) {
        const char *key = service->keys[i];
        struct error ignored;
        bool found = false;
        if (store_has(state, slice_of(key), &found, &ignored) && found)
            report("warning: runs use the stored %s ahead of this login; remove it with `keyhole "
                   "secret rm %s`, or add `secrets: {%s: {}}` to the policy",
                   key, key, buffer_string(&service->name));
    }
}

/* The folder is made after any prompt for a passphrase, where Ctrl-C would leave it behind. */
static bool log_in(struct request *request, struct login_service *service, struct error *error)
{
    SCOPED_STRING state = add_client(request, service, error) ? state_folder(error) : NULL;
    struct saver saver;
    if (!state || !saver_start(&saver, state, buffer_string(&service->name), error))
        return false;
    SCOPED_STRING folder = enter_new_folder(error);
    if (folder)
        run_login(&request->arguments, buffer_slice(&service->policy), saver.socket);
    struct error later;
    bool is_stored = saver_finish(&saver, folder ? error : &later);
    if (folder)
        remove_sandbox(state, folder);
    if (!is_stored)
        return false;
    report("stored %s, for --preset %s; the client had only placeholders",
           buffer_string(&service->name), buffer_string(&service->preset));
    warn_of_keys(state, service);
    return true;
}

int command_login(int argc, char **argv)
{
    struct request request = {0};
    read_flags(&request, argc, argv);
    struct error error;
    SCOPED(login_service_free) struct login_service service = {0};
    bool ok = login_service_find(request.preset, request.uses_device_code, &service, &error) &&
              log_in(&request, &service, &error);
    words_free(&request.arguments);
    return command_finish(ok, &error);
}

static bool log_out(struct login_service *service, struct error *error)
{
    const char *name = buffer_string(&service->name);
    SCOPED_STRING state = NULL;
    bool found = false;
    if (!state_folder_find(&state, error) ||
        (state && !store_has(state, slice_of(name), &found, error)))
        return false;
    if (!found)
        return error_set(error, "no login is stored for %s", buffer_string(&service->preset));
    if (!login_remove(state, name, error))
        return false;
    (void)printf("removed %s; to revoke it too, use the service's settings\n", name);
    return true;
}

int command_logout(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, logout_help, .usage_status = EXIT_USAGE};
    const char *preset = argc > 1 && argv[1][0] != '-' ? arguments_operand(&arguments) : NULL;
    while (arguments_next(&arguments))
        arguments_reject(&arguments);
    arguments_end(&arguments);
    if (!preset)
        arguments_fail(&arguments, "name what to log out of: openai, github or mcp=URL");
    struct error error;
    SCOPED(login_service_free) struct login_service service = {0};
    return command_finish(
        login_service_find(preset, false, &service, &error) && log_out(&service, &error), &error);
}
