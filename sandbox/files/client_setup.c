#include "sandbox/files/client_setup.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>

#include "config/ssh_clients.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "policy/rule_index.h"
#include "policy/session_target.h"
#include "sandbox/files/client_files.h"
#include "sandbox/files/java_store.h"
#include "sandbox/runner/environment.h"

#define BUNDLE_FILE "bundle.pem"
#define JAVA_STORE_FILE "cacerts"
#define PROXY_USER "keyhole" /* any name will do, but some clients need one */
#define MAVEN_FOLDER "maven"
#define APT_FILE "keyhole-apt.conf"

/* apt and curl read only the lower-case names, some others only the upper-case ones,
 * and Yarn only its own. */
static const char *const proxy_variables[] = {"HTTPS_PROXY", "https_proxy",      "HTTP_PROXY",
                                              "http_proxy",  "YARN_HTTPS_PROXY", "YARN_HTTP_PROXY"};

/*
 * ssh's ProxyCommand, since no common netcat can give a proxy a password. Only bash's own commands
 * see the ticket, so it is in no process's arguments.
 */
static const char ssh_connect_script[] =
    "#!/usr/bin/env bash\n"
    ": \"${HTTPS_PROXY:?is not set; ssh needs all the variables from keyhole env}\"\n"
    "proxy=${HTTPS_PROXY#*://} target=$1\n"
    "[[ $1 = *:* ]] && target=[$1]\n"
    "address=${proxy##*@}\n"
    "host=${address%:*} check=-verify_hostname\n"
    "[[ $host =~ ^(\\[.*|[0-9.]+)$ ]] && host=${host//[][]/} check=-verify_ip\n"
    "if [[ $HTTPS_PROXY = https://* ]]; then\n"
    "    coproc openssl s_client -quiet -no_ign_eof -nocommands -verify_quiet \\\n"
    "        -verify_return_error $check \"$host\" -connect \"$address\"\n"
    "    exec 3<&\"${COPROC[0]}\" 4>&\"${COPROC[1]}\" || exit\n"
    "else\n"
    "    exec 3<>\"/dev/tcp/$host/${address##*:}\" 4>&3 || exit\n"
    "fi\n"
    "request=\"CONNECT $target:$2 HTTP/1.1\"$'\\r\\n'\"Host: $target:$2\"$'\\r\\n'\n"
    "if [[ $proxy = *@* ]]; then\n"
    "    login=$(printf %s \"${proxy%@*}\" | base64 | tr -d '\\n')\n"
    "    request+=\"Proxy-Authorization: Basic $login\"$'\\r\\n'\n"
    "fi\n"
    "printf '%s\\r\\n' \"$request\" >&4\n"
    "read -r _ status <&3\n"
    "if [[ $status != 200* ]]; then\n"
    "    echo \"keyhole: no tunnel to $target:$2: ${status:-no answer}\" >&2\n"
    "    exit 1\n"
    "fi\n"
    "while read -r line <&3 && [[ $line != $'\\r' ]]; do :; done\n"
    "cat <&0 >&4 &\n"
    "exec cat <&3\n";

struct output {
    const struct client_setup *setup;
    struct words *environment;
    int folder;
    char *files;         /* the policy's own folder, relative to that one */
    char *files_seen_as; /* what {files} stands for */
};

/* Whether apt's configuration and Java's options can quote the path. Neither has escapes. */
static bool is_quotable(const char *path)
{
    for (const char *c = path; *c; c++) {
        if (*c == '"' || (uint8_t)*c < ' ' || *c == 0x7f)
            return false;
    }
    return true;
}

/* By its contents, so that setting up for one policy does not change the clients of another. */
static char *name_files_folder(const struct client_setup *setup)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_put_string(&text, slice_of(setup->seen_as));
    buffer_put_string(&text, slice_of(setup->proxy_host));
    buffer_put_u32(&text, setup->proxy_port);
    buffer_put_u8(&text, setup->ticket.length > 0);
    for (size_t i = 0; i < setup->policy->file_count; i++) {
        buffer_put_string(&text, setup->policy->files[i].name);
        buffer_put_string(&text, setup->policy->files[i].value);
    }
    uint8_t digest[crypto_generichash_BYTES_MIN];
    struct slice bytes = buffer_slice(&text);
    crypto_generichash(digest, sizeof digest, (const uint8_t *)bytes.data, bytes.length, NULL, 0);
    buffer_clear(&text);
    encode_hex(&text, slice_bytes(digest, sizeof digest / 2));
    return format_string("files/%s", buffer_string(&text));
}

/* For any user to read, as a container's may be another. Nothing here is secret. */
static bool save(const struct output *output, const char *path, struct slice contents,
                 struct error *error)
{
    return client_file_write(output->folder, slice_of(path), contents, 0755, error) ||
           error_wrap(error, "cannot write %s/%s", output->setup->folder, path);
}

PRINTF_LIKE(3, 4)
static void set(const struct output *output, const char *name, const char *format, ...)
{
    SCOPED(buffer_free) struct buffer value = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    words_set(output->environment, slice_of(name), buffer_slice(&value));
}

/* Clients take a name in NO_PROXY as a suffix, so localhost would cover api.localhost. */
static bool has_rule_for(const struct policy *policy, const char *host)
{
    const struct rule *rule = policy->index->first_written;
    while (rule && !slice_ends_with(rule->host.name, slice_of(host)))
        rule = rule->next_written;
    return rule != NULL;
}

/* A client's own servers are reached directly, unless the policy has a use for that name. */
static void set_exceptions(const struct output *output)
{
    static const char *const names[][2] = {
        {"localhost", "localhost"}, {"127.0.0.1", "127.0.0.1"}, {"[::1]", "::1"}};
    SCOPED(buffer_free) struct buffer list = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!has_rule_for(output->setup->policy, names[i][0]))
            buffer_printf(&list, "%s%s", buffer_length(&list) ? "," : "", names[i][1]);
    }
    set(output, "NO_PROXY", "%s", buffer_string(&list));
    set(output, "no_proxy", "%s", buffer_string(&list));
}

static bool set_up_common(const struct output *output, struct error *error)
{
    const struct client_setup *setup = output->setup;
    SCOPED(buffer_free) struct buffer url = {0};
    buffer_printf(&url, "%s://", setup->proxy_speaks_tls ? "https" : "http");
    if (setup->ticket.length)
        buffer_printf(&url, PROXY_USER ":%.*s@", SLICE_PRINT(setup->ticket));
    buffer_printf(&url, "%s:%u", setup->proxy_host, setup->proxy_port);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        set(output, proxy_variables[i], "%s", buffer_string(&url));
    set_exceptions(output);
    /* Without this Node's fetch ignores the variables above. */
    set(output, "NODE_USE_ENV_PROXY", "1");
    SCOPED_STRING bundle = format_string("%s/" BUNDLE_FILE, setup->seen_as);
    environment_add_trust(output->environment, bundle);
    if (setup->is_behind_gateway)
        environment_add_postgres_trust(output->environment, setup->policy, bundle);
    return save(output, BUNDLE_FILE, setup->bundle_pem, error);
}

/* Every JVM prints these options when it starts, so the ticket is not among them. */
static bool set_up_java(const struct output *output, struct error *error)
{
    const struct client_setup *setup = output->setup;
    SCOPED(buffer_free) struct buffer options = {0};
    /* Java would speak cleartext to an https:// proxy. */
    if (!setup->proxy_speaks_tls)
        buffer_printf(&options,
                      "-Dhttps.proxyHost=%s -Dhttps.proxyPort=%u -Dhttp.proxyHost=%s "
                      "-Dhttp.proxyPort=%u ",
                      setup->proxy_host, setup->proxy_port, setup->proxy_host, setup->proxy_port);
    buffer_printf(&options, "-Djavax.net.ssl.trustStore=\"%s/" JAVA_STORE_FILE "\"",
                  setup->seen_as);
    /* Since version 8u111, Java sends no Basic credentials with a CONNECT unless it is told to. */
    if (!setup->proxy_speaks_tls && setup->ticket.length)
        buffer_printf(&options, " -Djdk.http.auth.tunneling.disabledSchemes=");
    if (!setup->proxy_speaks_tls)
        buffer_printf(&options, " -Dmaven.conf=\"%s/" MAVEN_FOLDER "\"", output->files_seen_as);
    set(output, "JAVA_TOOL_OPTIONS", "%s", buffer_string(&options));

    SCOPED(buffer_free) struct buffer store = {0};
    return java_store_make(setup->bundle_pem, &store, error) &&
           save(output, JAVA_STORE_FILE, buffer_slice(&store), error);
}

/*
 * Maven takes a proxy only from its settings. Ours replace those of its installation, so they
 * repeat its refusal of cleartext repositories and its plain log. The user's own still apply.
 */
static bool set_up_maven(const struct output *output, struct error *error)
{
    const struct client_setup *setup = output->setup;
    if (setup->proxy_speaks_tls)
        return true;
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_printf(&text,
                  "<settings>\n<proxies><proxy>\n<id>keyhole</id><host>%s</host><port>%u</port>\n"
                  "<nonProxyHosts>localhost|127.0.0.1</nonProxyHosts>\n",
                  setup->proxy_host, setup->proxy_port);
    if (setup->ticket.length) {
        set(output, "KEYHOLE_PROXY_PASSWORD", "%.*s", SLICE_PRINT(setup->ticket));
        buffer_printf(&text, "<username>" PROXY_USER "</username>"
                             "<password>${env.KEYHOLE_PROXY_PASSWORD}</password>\n");
    }
    buffer_printf(&text, "</proxy></proxies>\n<mirrors><mirror>\n"
                         "<id>maven-default-http-blocker</id><mirrorOf>external:http:*</mirrorOf>\n"
                         "<url>http://0.0.0.0/</url><blocked>true</blocked>\n"
                         "</mirror></mirrors>\n</settings>\n");
    struct slice logging = SLICE("org.slf4j.simpleLogger.logFile=System.out\n"
                                 "org.slf4j.simpleLogger.levelInBrackets=true\n"
                                 "org.slf4j.simpleLogger.showLogName=false\n"
                                 "org.slf4j.simpleLogger.showThreadName=false\n"
                                 "org.slf4j.simpleLogger.warnLevelString=WARNING\n");
    struct path folder = path_format("%s/" MAVEN_FOLDER, output->files);
    return save(output, PATH("%s/settings.xml", folder.text), buffer_slice(&text), error) &&
           save(output, PATH("%s/logging/simplelogger.properties", folder.text), logging, error);
}

static bool save_policy_file(const struct output *output, const struct variable *file,
                             struct error *error)
{
    struct slice name;
    bool is_for_home = client_file_is_for_home(file, &name);
    bool is_for_system = client_file_is_for_system(file);
    name = slice_drop(name, is_for_system);
    SCOPED_STRING path =
        format_string("%s/%s%.*s", output->files, is_for_home ? "home/" : "", SLICE_PRINT(name));
    SCOPED(buffer_free) struct buffer contents = {0};
    client_files_expand(&contents, file->value, output->files_seen_as);
    bool ok = save(output, path, buffer_slice(&contents), error);
    /* The user's own may hold a real login. */
    if (ok && (is_for_home || is_for_system))
        report("a client may need %s/%s as its %.*s, which keyhole leaves alone",
               output->setup->folder, path, SLICE_PRINT(file->name));
    return ok;
}

/* Postgres clients know no proxies, so they take keyhole's port for the server. */
static void set_database_urls(const struct output *output)
{
    const struct client_setup *setup = output->setup;
    SCOPED_STRING authority = format_string("%s:%u", setup->proxy_host, setup->proxy_port);
    for (size_t i = 0; !setup->is_behind_gateway && i < setup->policy->secret_count; i++) {
        const struct secret *secret = &setup->policy->secrets[i];
        if (secret->protocol != SESSION_POSTGRES)
            continue;
        if (setup->proxy_speaks_tls) {
            report("warning: Postgres clients cannot use a port with TLS, so %s names the server; "
                   "use `keyhole run --via`",
                   secret->name.data);
            continue;
        }
        SCOPED(buffer_free) struct buffer url = {0};
        session_target_write_variable(setup->policy, session_target_of(setup->policy, i),
                                      setup->ticket, slice_of(authority), &url);
        words_set(output->environment, secret->name, buffer_slice(&url));
    }
}

static bool set_up_policy(const struct output *output, struct error *error)
{
    const struct policy *policy = output->setup->policy;
    environment_add_policy(output->environment, policy, output->files_seen_as);
    set_database_urls(output);
    for (size_t i = 0; i < policy->file_count; i++) {
        if (!client_file_is_for_above(&policy->files[i]) &&
            !save_policy_file(output, &policy->files[i], error))
            return false;
    }
    return true;
}

/* apt has no variable for a CA, and APT_CONFIG names one file: ours includes the policy's. */
static bool set_up_apt(const struct output *output, struct error *error)
{
    const struct slice prefix = SLICE("APT_CONFIG=");
    SCOPED(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < output->environment->count; i++) {
        const char *entry = output->environment->items[i];
        if (slice_starts_with(slice_of(entry), prefix))
            buffer_printf(&text, "#include \"%s\";\n", entry + prefix.length);
    }
    buffer_printf(&text, "Acquire::https::CAInfo \"%s/" BUNDLE_FILE "\";\n",
                  output->setup->seen_as);
    set(output, "APT_CONFIG", "%s/" APT_FILE, output->files_seen_as);
    return save(output, PATH("%s/" APT_FILE, output->files), buffer_slice(&text), error);
}

/* ssh reads no variable, so git is told to give it a configuration that includes the policy's. */
static bool set_up_ssh(const struct output *output, struct error *error)
{
    const struct policy *policy = output->setup->policy;
    const char *folder = output->files_seen_as;
    if (!policy->ssh_host_key.length)
        return true;
    if (strpbrk(folder, "'%$\\`"))
        return error_set(error,
                         "%s: ssh cannot take a path with any of ' %% $ \\ `; choose another with "
                         "--folder or --as",
                         output->setup->seen_as);
    bool is_direct = output->setup->is_behind_gateway;
    const char *name = is_direct ? "ssh_gateway_config" : "ssh_config";
    SCOPED(buffer_free) struct buffer config = {0};
    if (!is_direct)
        buffer_printf(&config, "ProxyCommand '%s/ssh-connect' '%%h' %%p\n", folder);
    buffer_printf(&config, "GlobalKnownHostsFile \"%s" SSH_KNOWN_HOSTS_FILE "\"\n", folder);
    buffer_append(&config, ssh_clients_file(policy, SSH_CONFIG_FILE));
    set(output, SSH_CONFIG_VARIABLE, "%s/%s", folder, name);
    if (ssh_clients_log_in(policy))
        set(output, "GIT_SSH_COMMAND", "ssh -F '%s/%s'", folder, name);
    return save(output, PATH("%s/%s", output->files, name), buffer_slice(&config), error) &&
           save(output, PATH("%s/ssh-connect", output->files), slice_of(ssh_connect_script), error);
}

bool client_setup_make(const struct client_setup *setup, struct words *environment,
                       struct error *error)
{
    if (!is_quotable(setup->seen_as))
        return error_set(error,
                         "%s: apt and Java cannot take a path with a double quote or a control "
                         "character; choose another with --folder or --as",
                         setup->seen_as);
    struct output output = {setup, environment,
                            .folder = open(setup->folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (output.folder < 0)
        return error_system(error, "%s", setup->folder);
    output.files = name_files_folder(setup);
    output.files_seen_as = format_string("%s/%s", setup->seen_as, output.files);
    bool ok = set_up_common(&output, error) && set_up_java(&output, error) &&
              set_up_maven(&output, error) && set_up_policy(&output, error) &&
              set_up_apt(&output, error) && set_up_ssh(&output, error);
    free(output.files_seen_as);
    free(output.files);
    descriptor_close(&output.folder);
    return ok;
}
