/* The arguments of `keyhole secret`. Errors quote none of them: any could be a misplaced value. */

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/secret/actions.h"
#include "config/state.h"
#include "lib/base/confine.h"
#include "lib/base/memory.h"

static const char help[] =
    "usage: keyhole secret set NAME       store a value from a hidden prompt or standard input\n"
    "       keyhole secret list           print the names, never the values\n"
    "       keyhole secret rm NAME\n"
    "       keyhole secret import FILE    store all of a .env file; - is standard input\n"
    "       keyhole secret init [--passphrase | --credential NAME]\n"
    "\n"
    "Keeps secrets in an encrypted store in the state folder. The first `set` or `import`\n"
    "makes one whose key is a file beside it. For another key, run `init` first:\n"
    "\n"
    "  --passphrase       ask for a passphrase whenever the store is unlocked\n"
    "  --credential NAME  use this systemd credential, of at least 32 random bytes\n"
    "\n"
    "`set` drops white space around a value, and refuses one that looks like more than a key:\n"
    "\n"
    "  --verbatim         with `set`: accept quotes, NAME=, Bearer and the like as part of it\n"
    "\n"
    "examples:\n"
    "  keyhole secret init --passphrase\n"
    "  gh auth token | keyhole secret set GITHUB_TOKEN\n"
    "  keyhole secret import .env\n"
    "  keyhole secret list\n"
    "  keyhole secret rm GITHUB_TOKEN\n";

#define VALUE_IN_ARGUMENT                                                                          \
    "set takes only a name, since other processes can read arguments; "                            \
    "give the value at the prompt or on standard input"

enum operand {
    OPERAND_NONE,
    OPERAND_NAME,
    OPERAND_FILE,
};

static const struct action {
    const char *name;
    bool (*run)(const struct secret_request *request, struct error *error);
    enum operand operand;
    const char *misuse;
} actions[] = {
    {"set", action_set, OPERAND_NAME, VALUE_IN_ARGUMENT},
    {"list", action_list, OPERAND_NONE, "list takes no arguments"},
    {"rm", action_remove, OPERAND_NAME, "rm takes one name"},
    {"import", action_import, OPERAND_FILE, "import takes one file"},
    {"init", action_init, OPERAND_NONE, "init takes either --passphrase or --credential NAME"},
};

static const struct action *read_action(struct arguments *arguments)
{
    struct slice name = slice_of(arguments_operand(arguments));
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (slice_is(name, actions[i].name))
            return &actions[i];
    }
    arguments_fail(arguments, "expected set, list, rm, import or init");
}

static bool take_key_source(struct arguments *arguments, struct secret_request *request)
{
    bool has_passphrase = false;
    if (request->key_source != STORE_KEY_FILE)
        return false;
    if (arguments_switch(arguments, "--passphrase", &has_passphrase)) {
        request->key_source = STORE_KEY_PASSPHRASE;
        return true;
    }
    if (!arguments_value(arguments, "--credential", &request->credential))
        return false;
    if (!store_is_credential_name(slice_of(request->credential)))
        arguments_fail(arguments, "--credential takes the name of a credential, not a path");
    request->key_source = STORE_KEY_CREDENTIAL;
    return true;
}

static void read_request(struct arguments *arguments, const struct action *action,
                         struct secret_request *request)
{
    while (arguments_next(arguments)) {
        if (action->run == action_set &&
            arguments_switch(arguments, "--verbatim", &request->is_verbatim))
            continue;
        if (action->run != action_init || !take_key_source(arguments, request))
            arguments_fail(arguments, "%s", action->misuse);
    }
    if (arguments->count - arguments->next != (action->operand == OPERAND_NONE ? 0 : 1))
        arguments_fail(arguments, "%s", action->misuse);
    request->operand = arguments->items[arguments->next];
    if (action->operand != OPERAND_NAME || store_is_name(slice_of(request->operand)))
        return;
    if (strchr(request->operand, '='))
        arguments_fail(arguments, "%s", action->misuse);
    arguments_fail(arguments, "a name has letters, digits and _, and no digit first");
}

int command_secret(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    struct secret_request request = {.key_source = STORE_KEY_FILE};
    const struct action *action = read_action(&arguments);
    read_request(&arguments, action, &request);

    struct error error;
    SCOPED_STRING state = confine_memory(&error) ? state_folder(&error) : NULL;
    request.state_folder = state;
    return command_finish(state && action->run(&request, &error), &error);
}
