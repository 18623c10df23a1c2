/* keyhole allow: adds rules to a running sandbox, and to its policy's file. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/instances/sandboxes.h"
#include "cli/output.h"
#include "config/policy.h"
#include "config/policy_edit.h"
#include "config/rule_text.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "policy/host_port.h"

enum {
    ALLOW_TIMEOUT = 120 * 1000, /* milliseconds; secrets' helpers run in this time */
    RULES_SIZE_LIMIT = PROTOCOL_REQUEST_LIMIT - 96,
};

static const char help[] =
    "usage: keyhole allow [--sandbox NAME] [--save] RULE...\n"
    "\n"
    "Adds allow rules to the sandbox that runs in this folder, until it ends. Requests that wait\n"
    "under `--unknown ask` go if the rules cover them. Deny and ask rules still win.\n"
    "\n"
    "  --sandbox NAME       the sandbox with this name, as in `keyhole ps`\n"
    "  --save               also add them to the sandbox's policy file, or to the default one\n"
    "\n"
    "examples:\n"
    "  keyhole allow 'GET docs.example.com'\n"
    "  keyhole allow --save 'POST api.anthropic.com/v1/files with ANTHROPIC_API_KEY'\n";

/* The file with the rules in it. One that does not exist counts as empty. */
static bool edit(const char *path, const struct words *rules, struct buffer *text, mode_t *mode,
                 struct error *error)
{
    struct stat status = {.st_mode = 0600};
    if (lstat(path, &status) == 0 || errno != ENOENT) {
        if (!file_read_regular(path, POLICY_FILE_LIMIT, text, error))
            return false;
        if (status.st_uid != geteuid() || !(status.st_mode & S_IWUSR))
            return error_set(error, "%s is read-only, or is not yours", path);
    }
    *mode = status.st_mode & 0777;
    for (size_t i = 0; i < rules->count; i++) {
        if (!policy_edit_allow(path, text, slice_of(rules->items[i]), error))
            return false;
    }
    return buffer_length(text) <= POLICY_FILE_LIMIT || error_set(error, "%s is full", path);
}

/* The lock is on the folder, since each save puts a new file in the old one's place. */
static bool save(const char *path, const struct words *rules, struct error *error)
{
    struct path parent = path_format("%.*s/", (int)(strrchr(path, '/') - path), path);
    if (!folder_make(parent.text, error))
        return false;
    SCOPED_DESCRIPTOR folder = open(parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) < 0)
        return error_system(error, "cannot lock %s", parent.text);
    SCOPED(buffer_free) struct buffer text = {0};
    mode_t mode = 0;
    return edit(path, rules, &text, &mode, error) &&
           file_replace(path, buffer_slice(&text), mode, error);
}

/* Where the rules would be saved, once a trial has shown that they can be. Or null. */
static char *find_file(struct instance *instance, const struct words *rules, struct error *error)
{
    if (!instance_call(instance, json_pack("{ss}", "command", "policy-file"), error))
        return NULL;
    SCOPED(buffer_free) struct buffer named = {0};
    decode_percent(&named, slice_of(protocol_string(instance->reply, "path")), false);
    /* A link stays a link. */
    SCOPED_STRING resolved = realpath(buffer_string(&named), NULL);
    const char *path = resolved ? resolved : buffer_string(&named);
    SCOPED(buffer_free) struct buffer text = {0};
    mode_t mode = 0;
    bool ok = (path[0] == '/' || error_set(error, "the sandbox names no file")) &&
              edit(path, rules, &text, &mode, error);
    return ok ? copy_string(path) : NULL;
}

static json_t *make_request(const struct words *rules, struct error *error)
{
    json_auto_t *list = json_array();
    size_t size = 0;
    for (size_t i = 0; i < rules->count; i++) {
        SCOPED(buffer_free) struct buffer encoded = {0};
        encode_percent(&encoded, slice_of(rules->items[i]));
        size += buffer_length(&encoded) + strlen("\"\", ");
        (void)json_array_append_new(list, json_string(buffer_string(&encoded)));
    }
    if (size <= RULES_SIZE_LIMIT)
        return json_pack("{sssO}", "command", "allow", "rules", list);
    error_format(error, "these rules are too long for one command; give fewer at a time");
    return NULL;
}

/* The agent may have passed the hint on without its warning. */
static void warn_of_host_port(const char *text)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct error ignored;
    struct slice whole = slice_of(text);
    const struct rule *rule = rule_parse(slice_take(whole, slice_search(whole, SLICE(RULE_WITH))),
                                         EFFECT_ALLOW, &arena, &ignored);
    if (rule && rule->host.kind == HOST_EXACT && host_is_localhost(rule->host.name))
        report("warning: \"%s\" " HOST_PORT_WARNING, text);
}

static int apply(struct instances *instances, struct instance *chosen, const struct words *rules)
{
    struct error error;
    json_t *request = make_request(rules, &error);
    if (!request) {
        report("%s", error.message);
        return EXIT_USAGE;
    }
    LIST_EACH (link, &instances->all) {
        if (INSTANCE_OF(link) != chosen)
            instance_free(INSTANCE_OF(link));
    }
    instances_ask(instances, request, ALLOW_TIMEOUT);
    SCOPED_STRING name = instance_describe(chosen);
    if (!instance_check_reply(chosen, &error)) {
        report("%s: %s: %s", name,
               chosen->state == INSTANCE_ASKED ? "not confirmed" : "not allowed", error.message);
        return json_is_true(json_object_get(chosen->reply, "bad_policy")) ? EXIT_USAGE
                                                                          : EXIT_FAILED;
    }
    for (size_t i = 0; i < rules->count; i++) {
        SCOPED_STRING line = format_string("%s: allowed %s", name, rules->items[i]);
        print_line("", line);
        warn_of_host_port(rules->items[i]);
    }
    const json_t *caveats = json_object_get(chosen->reply, "caveats");
    for (size_t i = 0; i < json_array_size(caveats); i++)
        print_line("  but ", json_string_value(json_array_get(caveats, i)));
    return EXIT_FINE;
}

static int allow(const char *sandbox, const struct words *rules, bool is_saved)
{
    struct error error;
    SCOPED(instances_close) struct instances instances = {0};
    SCOPED_STRING here = getcwd(NULL, 0);
    bool is_complete = false;
    bool ok = instances_open(&instances, sandbox, &error) &&
              sandboxes_gather(&instances, &is_complete, &error);
    struct instance *chosen = ok ? sandboxes_choose(&instances, here ? here : "/", &error) : NULL;
    if (!chosen)
        return command_finish(false, &error);
    SCOPED_STRING path = is_saved ? find_file(chosen, rules, &error) : NULL;
    if (is_saved && !path) {
        report("cannot save, so nothing was allowed: %s", error.message);
        return EXIT_FAILED;
    }
    int status = apply(&instances, chosen, rules);
    if (status != EXIT_FINE || !is_saved)
        return status;
    if (!save(path, rules, &error)) {
        report("allowed for this run, but not saved: %s", error.message);
        return EXIT_FAILED;
    }
    print_line("saved in ", path);
    return EXIT_FINE;
}

int command_allow(int argc, char **argv)
{
    const char *sandbox = NULL;
    bool is_saved = false;
    SCOPED(words_free) struct words rules = {0};
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    for (;;) {
        const char *rule = NULL;
        if (arguments_next(&arguments)) {
            if (!arguments_value(&arguments, "--sandbox", &sandbox) &&
                !arguments_switch(&arguments, "--save", &is_saved))
                arguments_reject(&arguments);
        } else if ((rule = arguments_operand(&arguments))) {
            WORDS_ADD(&rules, rule);
        } else {
            break;
        }
    }
    arguments_end(&arguments);
    if (!rules.count)
        arguments_fail(&arguments, "no rule to allow");
    return allow(sandbox, &rules, is_saved);
}
