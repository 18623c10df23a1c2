#include <stdio.h>
#include <stdlib.h>

#include "ca/bundle.h"
#include "cli/commands.h"
#include "cli/installation.h"
#include "cli/policy_options.h"
#include "config/destination.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "sandbox/trust.h"

static const char help[] =
    "usage: keyhole env [OPTION...]\n"
    "\n"
    "Prints the variables that a client of `keyhole serve` needs: the proxy, the CA, and the\n"
    "policy's placeholders. It reads no secret.\n"
    "\n" POLICY_OPTIONS_HELP
    "  --listen ADDR:PORT   where `serve` listens (default: " DEFAULT_LISTEN ")\n"
    "\n"
    "example:\n"
    "  eval \"$(keyhole env -c policy.yaml)\"\n";

/* apt and curl read only the lower-case names, some others only the upper-case ones. */
static const char *const proxy_variables[] = {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY",
                                              "http_proxy"};

static char *save_bundle(const struct installation *installation, struct error *error)
{
    char *path = format_string("%s/bundle.pem", installation->state);
    struct buffer authority = {0};
    struct buffer bundle = {0};
    if (!authority_files_read_certificate(&installation->authority, &authority, error) ||
        !bundle_make(buffer_slice(&authority), &bundle, error) ||
        !file_replace(path, buffer_slice(&bundle), 0644, error)) {
        free(path);
        path = NULL;
    }
    buffer_free(&bundle);
    buffer_free(&authority);
    return path;
}

static void print_variable(struct slice name, struct slice value)
{
    struct buffer quoted = {0};
    encode_shell_word(&quoted, value);
    (void)printf("export %.*s=%s\n", SLICE_PRINT(name), buffer_string(&quoted));
    buffer_free(&quoted);
}

static void print_variables(const struct policy *policy, const struct endpoint *listen,
                            const char *bundle)
{
    struct destination proxy;
    destination_from_endpoint(SCHEME_HTTP, listen, &proxy);
    char *url = format_string("http://%s:%u", proxy.host, proxy.port);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        print_variable(slice_of(proxy_variables[i]), slice_of(url));
    free(url);
    /* Without this Node's fetch ignores the variables above. */
    print_variable(SLICE("NODE_USE_ENV_PROXY"), SLICE("1"));
    for (size_t i = 0; i < trust_variable_count; i++)
        print_variable(slice_of(trust_variables[i]), slice_of(bundle));
    for (size_t i = 0; i < policy->variable_count; i++)
        print_variable(policy->variables[i].name, policy->variables[i].value);
}

int command_env(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    struct policy_options options = {0};
    const char *listen = NULL;
    while (arguments_next(&arguments)) {
        if (!policy_options_take(&options, &arguments) &&
            !arguments_value(&arguments, "--listen", &listen))
            arguments_reject(&arguments);
    }
    arguments_end(&arguments);
    struct error error;
    struct endpoint endpoint;
    if (!endpoint_parse(slice_of(listen ? listen : DEFAULT_LISTEN), 0, &endpoint, &error))
        arguments_fail(&arguments, "--listen: %s", error.message);

    struct installation installation;
    struct loaded_policy loaded = {0};
    int status = EXIT_FAILED;
    char *bundle =
        installation_open(&installation, &error) ? save_bundle(&installation, &error) : NULL;
    if (bundle)
        status = policy_load(&options, installation.seed, &loaded, &error) ? EXIT_FINE : EXIT_USAGE;
    if (status == EXIT_FINE)
        print_variables(loaded.policy, &endpoint, bundle);
    else
        report("%s", error.message);

    free(bundle);
    loaded_policy_free(&loaded);
    installation_close(&installation);
    policy_options_free(&options);
    return status;
}
