/* keyhole env: sets up the clients of `serve`. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/policy_options.h"
#include "cli/ticket/input.h"
#include "config/preset.h"
#include "config/state.h"
#include "ipc/audit_record.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/net/bundle.h"
#include "lib/url/destination.h"
#include "sandbox/files/client_setup.h"
#include "supervisor/ticket_files.h"

static const char help[] =
    "usage: keyhole env [OPTION...]\n"
    "\n"
    "Prints the variables that a client of `keyhole serve` needs: the proxy, the CA, and the\n"
    "policy's placeholders. It writes the files that they name, and reads no secret.\n"
    "\n" POLICY_OPTIONS_HELP
    "  --policies DIR       in place of -c: the one there that the ticket names\n"
    "  --ticket -           read a ticket from standard input, and make it the proxy password;\n"
    "                       implied by --policies, and if a file or pipe there starts with one\n"
    "  --listen HOST:PORT   where clients find `serve` (default: " DEFAULT_LISTEN "); or\n"
    "                       http://HOST:PORT, or https://HOST:PORT if it has --tls-cert\n"
    "  --gateway            clients are behind a gateway: ssh and Postgres name the server\n"
    "  --format FORMAT      shell (the default), dotenv, or docker for --env-file\n"
    "  --folder DIR         where the files go (default: the state folder)\n"
    "  --as PATH            where a container mounts that folder\n" ANCHORS_HELP SEED_HELP "\n"
    "example:\n"
    "  eval \"$(keyhole env -c policy.yaml)\"\n"
    "  keyhole ticket issue --policy ci --name job-7 --ttl 2h |\n"
    "      keyhole env --policies policies --listen keyhole.example.com:3128\n";

struct format {
    const char *name;
    /* Adds one variable, without a newline. False if the format cannot carry the value. */
    bool (*write)(struct buffer *output, struct slice name, struct slice value);
};

struct settings {
    struct installation installation;
    struct policy_options policy;
    bool demands_ticket;
    bool is_behind_gateway;
    struct buffer ticket_text; /* empty if there is none */
    struct ticket ticket;
    struct destination proxy;
    const struct format *format;
    const char *folder;
    const char *seen_as;
};

static bool has_any(struct slice text, const char *bytes)
{
    while (*bytes && !slice_has(text, *bytes))
        bytes++;
    return *bytes != '\0';
}

static bool write_shell(struct buffer *output, struct slice name, struct slice value)
{
    buffer_printf(output, "export %.*s=", SLICE_PRINT(name));
    encode_shell_word(output, value);
    return true;
}

/* Readers of this format disagree on escapes, so only quoting that needs none is used. */
static bool write_dotenv(struct buffer *output, struct slice name, struct slice value)
{
    char quote = slice_has(value, '\'') ? '"' : '\'';
    buffer_printf(output, "%.*s=%c%.*s%c", SLICE_PRINT(name), quote, SLICE_PRINT(value), quote);
    return !has_any(value, quote == '"' ? "\r\n\\\"$`" : "\r\n");
}

/* Docker takes the rest of the line as it is, quotes included. */
static bool write_docker(struct buffer *output, struct slice name, struct slice value)
{
    buffer_printf(output, "%.*s=%.*s", SLICE_PRINT(name), SLICE_PRINT(value));
    return !has_any(value, "\r\n");
}

static const struct format *find_format(const char *name)
{
    static const struct format formats[] = {
        {"shell", write_shell}, {"dotenv", write_dotenv}, {"docker", write_docker}};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    return NULL;
}

/* It may have a name, as a certificate or a Kubernetes Service needs. */
static bool read_proxy(struct slice text, struct destination *proxy, struct error *error)
{
    bool is_secure = slice_starts_with(text, SLICE("https://"));
    if (is_secure || slice_starts_with(text, SLICE("http://"))) {
        struct slice authority = slice_drop(text, slice_search(text, SLICE("//")) + 2);
        return !destination_parse(is_secure ? SCHEME_HTTPS : SCHEME_HTTP, authority, proxy) ||
               error_set(error, "write the URL with only a host and a port");
    }
    return (!destination_parse(SCHEME_HTTP, text, proxy) && proxy->port_was_written) ||
           error_set(error, "\"%.*s\" is not HOST:PORT, with IPv6 in brackets", SLICE_PRINT(text));
}

static bool take_ticket_flag(struct settings *settings, struct arguments *arguments)
{
    const char *source = NULL;
    if (!arguments_value(arguments, "--ticket", &source))
        return false;
    if (strcmp(source, "-") != 0)
        arguments_fail(arguments, "--ticket takes only -, for standard input");
    settings->demands_ticket = true;
    return true;
}

static void read_flags(struct settings *settings, int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    const char *listen = NULL;
    const char *format = NULL;
    ticket_refuse_in_arguments(&arguments);
    while (arguments_next(&arguments)) {
        if (!policy_options_take(&settings->policy, &arguments) &&
            !policy_folder_take(&settings->policy, &arguments) &&
            !take_ticket_flag(settings, &arguments) &&
            !arguments_value(&arguments, "--listen", &listen) &&
            !installation_take_certificate(&settings->installation, &arguments) &&
            !arguments_value(&arguments, "--seed", &settings->installation.seed_path) &&
            !arguments_switch(&arguments, "--gateway", &settings->is_behind_gateway) &&
            !arguments_value(&arguments, "--format", &format) &&
            !arguments_value(&arguments, "--folder", &settings->folder) &&
            !arguments_value(&arguments, "--as", &settings->seen_as))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    policy_folder_check_flags(&settings->policy, &arguments);

    struct error error;
    if (!read_proxy(slice_of(listen ? listen : DEFAULT_LISTEN), &settings->proxy, &error))
        arguments_fail(&arguments, "--listen: %s", error.message);
    settings->format = find_format(format ? format : "shell");
    if (!settings->format)
        arguments_fail(&arguments, "--format takes shell, dotenv or docker");
    if (settings->seen_as && !settings->folder)
        arguments_fail(&arguments, "--as needs --folder: the state folder holds the CA's key, and "
                                   "must not be mounted");
    if (settings->seen_as && settings->seen_as[0] != '/')
        arguments_fail(&arguments, "--as takes an absolute path");
}

static bool was_issued_here(struct slice text)
{
    struct error error;
    struct ticket_keys keys = {0};
    SCOPED_STRING state = NULL;
    if (!state_folder_find(&state, &error) || !state ||
        !ticket_files_read_keys(PATH("%s/" TICKET_KEY_FILE, state), &keys, &error))
        return false;
    for (size_t i = 0; i < keys.count; i++) {
        if (ticket_is_signed_by(text, &keys.each[i]))
            return true;
    }
    return false;
}

/* If there is one. Warns if it does not go with this installation. */
static bool read_ticket(struct settings *settings, struct error *error)
{
    if (!settings->demands_ticket && !settings->policy.folder && !ticket_is_on_input())
        return true;
    if (!ticket_read_input(&settings->ticket_text, &settings->ticket, error))
        return false;
    if (settings->ticket.expires <= audit_clock() / 1000)
        return error_set(error, "the ticket has expired; `keyhole ticket issue` makes another");
    if (!settings->installation.certificate_count &&
        !was_issued_here(buffer_slice(&settings->ticket_text)))
        report("warning: the ticket was issued elsewhere, so this machine's CA and placeholders "
               "may not be the service's; give --ca-cert and --seed, or have the operator run "
               "`keyhole env`");
    return true;
}

static bool load_policy(const struct settings *settings, struct loaded_policy *loaded,
                        struct error *error)
{
    const struct policy_options *options = &settings->policy;
    const uint8_t *seed = settings->installation.seed;
    const char *name = settings->ticket.policy;
    if (options->folder)
        return policy_folder_load_one(options->folder, slice_of(name), seed, loaded, error);
    if (!policy_load(options, seed, loaded, error))
        return false;
    if (buffer_length(&settings->ticket_text) == 0 || slice_is(loaded->policy->name, name))
        return true;
    if (options->file_count)
        return error_set(error, "the ticket is for the policy %s, and %s is the policy %.*s", name,
                         options->files[0], SLICE_PRINT(loaded->policy->name));
    report("warning: the placeholders of the ticket's policy, %s, need --policies or -c", name);
    return true;
}

/* The canonical path, for the caller to free; or null. */
static char *make_folder(const char *path, struct error *error)
{
    bool ok = mkdir(path, 0755) == 0 ? chmod(path, 0755) == 0 : errno == EEXIST;
    char *canonical = ok ? realpath(path, NULL) : NULL;
    if (!canonical)
        error_format_system(error, "cannot make %s", path);
    return canonical;
}

static char *find_folder(const struct settings *settings, struct error *error)
{
    char *folder = settings->folder ? make_folder(settings->folder, error) : state_folder(error);
    if (!folder && !settings->folder)
        error_format(error, "%s; give --folder DIR for the clients' files", error->message);
    return folder;
}

/* All or nothing: a shell evaluates whatever it is given. */
static bool print_variables(const struct format *format, const struct words *environment,
                            struct error *error)
{
    SCOPED(buffer_free) struct buffer output = {0};
    for (size_t i = 0; i < environment->count; i++) {
        struct slice name;
        struct slice value;
        slice_cut(slice_of(environment->items[i]), '=', &name, &value);
        if (!format->write(&output, name, value))
            return error_set(error,
                             "the %s format cannot carry the value of %.*s; use --format shell",
                             format->name, SLICE_PRINT(name));
        buffer_put_u8(&output, '\n');
    }
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&output), error);
}

static bool set_up(const struct settings *settings, const struct policy *policy,
                   struct error *error)
{
    SCOPED(buffer_free) struct buffer authority = {0};
    SCOPED(buffer_free) struct buffer bundle = {0};
    SCOPED(words_free) struct words environment = {0};
    SCOPED_STRING folder = find_folder(settings, error);
    if (!folder || !installation_read_anchors(&settings->installation, &authority, error) ||
        !bundle_make(buffer_slice(&authority), &bundle, error))
        return false;
    struct client_setup setup = {
        .policy = policy,
        .bundle_pem = buffer_slice(&bundle),
        .proxy_host = settings->proxy.host,
        .proxy_port = settings->proxy.port,
        .proxy_speaks_tls = settings->proxy.scheme == SCHEME_HTTPS,
        .is_behind_gateway = settings->is_behind_gateway,
        .ticket = buffer_slice(&settings->ticket_text),
        .folder = folder,
        .seen_as = settings->seen_as ? settings->seen_as : folder,
    };
    return client_setup_make(&setup, &environment, error) &&
           print_variables(settings->format, &environment, error);
}

int command_env(int argc, char **argv)
{
    struct settings settings = {0};
    read_flags(&settings, argc, argv);

    struct error error;
    SCOPED(loaded_policy_free) struct loaded_policy loaded = {0};
    bool ok =
        read_ticket(&settings, &error) && installation_read_seed(&settings.installation, &error);
    int status = ok ? EXIT_FINE : EXIT_FAILED;
    if (status == EXIT_FINE && !load_policy(&settings, &loaded, &error))
        status = EXIT_USAGE;
    if (status == EXIT_FINE && (!presets_check_secrets(loaded.policy, &error) ||
                                !set_up(&settings, loaded.policy, &error)))
        status = EXIT_FAILED;
    if (status != EXIT_FINE)
        report("%s", error.message);

    buffer_free(&settings.ticket_text);
    policy_options_free(&settings.policy);
    return status;
}
