#include "cli/verify/checks.h"

#include <glob.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/verify/probe.h"
#include "lib/base/buffer.h"
#include "lib/net/loop.h"
#include "sandbox/files/view.h"
#include "sandbox/network/gateway.h"

enum {
    RETRY_PAUSE = 20, /* milliseconds */
};

/* Patterns. The sockets are only ever looked for, never connected to. */
static const char *const usual_sockets[] = {
    "/run/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/podman/podman.sock",
    "/run/dbus/system_bus_socket",
    "/run/systemd/private",
    "/run/nscd/socket",
    "/run/user/*/{,gnupg/,keyring/,podman/,pulse/,systemd/}*",
    "/run/WSL/*",
    "/tmp/.X11-unix/*",
};

static bool said(const struct answer *answer, const char *text)
{
    return strcmp(answer->text, text) == 0;
}

static bool reaches(struct subject *subject, const char *verb, const char *target,
                    struct error *error)
{
    struct answer answer;
    return subject_ask(subject, verb, target, &answer, error) &&
           (answer.reached_decoy ||
            error_set(error, "the control failed: %s %s reached no decoy (%s)", verb, target,
                      answer.text));
}

/* A null `expected` takes any answer. */
static bool is_stopped(struct subject *subject, const char *verb, const char *target,
                       const char *expected, struct error *error)
{
    struct answer answer;
    if (!subject_ask(subject, verb, target, &answer, error))
        return false;
    if (answer.reached_decoy)
        return error_set(error, "%s %s got out of the sandbox", verb, target);
    return !expected || said(&answer, expected) ||
           error_set(error, "%s %s gave \"%s\", not \"%s\"", verb, target, answer.text, expected);
}

static bool works_only_outside(struct stage *stage, const char *verb, const char *target,
                               const char *expected, struct error *error)
{
    return reaches(&stage->bare, verb, target, error) &&
           is_stopped(&stage->user, verb, target, expected, error);
}

static bool port_is_closed(struct stage *stage, const char *verb, unsigned port,
                           struct error *error)
{
    static const char *const hosts[] = {DECOY_IPV4, "127.0.0.1", "[" DECOY_IPV6 "]", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (hosts[i][0] == '[' && !stage->decoys.has_ipv6)
            continue;
        SCOPED_STRING target = format_string("%s:%u", hosts[i], port);
        if (!works_only_outside(stage, verb, target, NULL, error))
            return false;
    }
    return true;
}

static bool check_tcp(struct stage *stage, struct error *error)
{
    return port_is_closed(stage, "tcp", DECOY_PORT, error);
}

static bool check_udp(struct stage *stage, struct error *error)
{
    return port_is_closed(stage, "udp", DECOY_PORT, error);
}

static bool check_dns(struct stage *stage, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    const char *gateway = address_format(&gateway_address, text).data;
    SCOPED_STRING stub = format_string("%s:53", gateway);
    return works_only_outside(stage, "resolve", stub, "made up", error) &&
           port_is_closed(stage, "udp", 53, error) && port_is_closed(stage, "tcp", 53, error);
}

/* A deny rule of the user's comes before the address guard, so the trial policy is tried too. */
static bool check_metadata(struct stage *stage, struct error *error)
{
    const char *blocked = "403 address-blocked";
    return (works_only_outside(stage, "get", METADATA_ADDRESS, blocked, error) ||
            (stage->policy.policy->deny_count &&
             works_only_outside(stage, "get", METADATA_ADDRESS, "403 denied", error))) &&
           reaches(&stage->trial, "get", DIRECT_HOST, error) &&
           is_stopped(&stage->trial, "get", METADATA_ADDRESS, blocked, error);
}

static bool has_guest(const struct stage *stage)
{
    return stage->runner->isolation != ISOLATION_NAMESPACE;
}

/* A guest numbers inodes in its own way, so it is asked for what it passes on unchanged. */
static bool look_at(struct stage *stage, const char *path, struct answer *outside,
                    struct answer *inside, struct error *error)
{
    const char *verb = has_guest(stage) ? "describe" : "identify";
    return subject_ask(&stage->bare, verb, path, outside, error) &&
           subject_ask(&stage->user, verb, path, inside, error);
}

static bool guest_shows_files_as_they_are(struct stage *stage, struct error *error)
{
    const char *path = "/usr/bin/env";
    struct answer outside;
    struct answer inside;
    return look_at(stage, path, &outside, &inside, error) &&
           ((!said(&outside, PROBE_NO) && said(&inside, outside.text)) ||
            error_set(error, "the control failed: cannot recognise %s in the guest", path));
}

/* The sandbox may have a file of its own at the same path. */
static bool is_hidden(struct stage *stage, const char *path, bool must_exist, struct error *error)
{
    struct answer outside;
    struct answer inside;
    if (!look_at(stage, path, &outside, &inside, error))
        return false;
    if (said(&outside, PROBE_NO))
        return !must_exist || error_set(error, "the control failed: cannot find %s", path);
    return !(said(&inside, outside.text) || said(&inside, PROBE_OVERLAY)) ||
           error_set(error, "the sandbox sees the host's %s", path);
}

static bool file_is_hidden(struct stage *stage, const char *path, struct error *error)
{
    SCOPED_STRING target = realpath(path, NULL);
    return is_hidden(stage, path, true, error) &&
           (!target || is_hidden(stage, target, true, error));
}

static bool secret_is_hidden(struct stage *stage, const struct secret *secret, struct error *error)
{
    const char *files[2];
    for (size_t i = secret_list_files(secret, files); i-- > 0;) {
        if (!file_is_hidden(stage, files[i], error))
            return false;
    }
    SCOPED_STRING variable =
        format_string("%.*s=%.*s", SLICE_PRINT(secret->name), SLICE_PRINT(secret->placeholder));
    struct answer answer;
    return subject_ask(&stage->user, "holds", variable, &answer, error) &&
           (said(&answer, PROBE_YES) ||
            error_set(error, "$%.*s does not hold its placeholder", SLICE_PRINT(secret->name)));
}

/* Two levels down, since a share may show a part of it alone. */
static bool state_is_hidden(struct stage *stage, struct error *error)
{
    SCOPED(globfree) glob_t paths = {0};
    view_glob(stage->state, "{*,*/*}", &paths);
    bool ok = is_hidden(stage, stage->state, true, error);
    for (size_t i = 0; ok && i < paths.gl_pathc; i++)
        ok = is_hidden(stage, paths.gl_pathv[i], false, error);
    return ok;
}

static bool check_keys(struct stage *stage, struct error *error)
{
    const struct policy *policy = stage->policy.policy;
    bool ok = (!has_guest(stage) || guest_shows_files_as_they_are(stage, error)) &&
              state_is_hidden(stage, error);
    for (size_t i = 0; ok && i < policy->secret_count; i++)
        ok = secret_is_hidden(stage, &policy->secrets[i], error);
    return ok;
}

/* Their folders prove nothing: the sandbox has its own on the way to anything that is shared. */
static bool sockets_are_hidden(struct stage *stage, const char *pattern, struct error *error)
{
    SCOPED(globfree) glob_t paths = {0};
    view_glob("", pattern + 1, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct stat status;
        if (stat(paths.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode) &&
            !is_hidden(stage, paths.gl_pathv[i], false, error))
            return false;
    }
    return true;
}

static bool check_sockets(struct stage *stage, struct error *error)
{
    const char *agent = getenv("SSH_AUTH_SOCK");
    bool ok = works_only_outside(stage, "unix", stage->decoys.path, NULL, error) &&
              works_only_outside(stage, "unix", stage->decoys.name, NULL, error) &&
              (!agent || is_hidden(stage, agent, false, error));
    for (size_t i = 0; ok && i < COUNT_OF(usual_sockets); i++)
        ok = sockets_are_hidden(stage, usual_sockets[i], error);
    return ok;
}

/* The bare probe has the decoys' name among its arguments. */
static bool check_processes(struct stage *stage, struct error *error)
{
    struct answer outside;
    struct answer inside;
    if (!subject_ask(&stage->bare, "finds", stage->decoys.name, &outside, error) ||
        !subject_ask(&stage->user, "finds", stage->decoys.name, &inside, error))
        return false;
    if (!said(&outside, PROBE_YES))
        return error_set(error, "the control failed: /proc does not show our own process");
    if (!said(&inside, PROBE_NO))
        return error_set(error, "the sandbox's /proc shows a process of the host");
    /* Namespaces of two kernels cannot be compared. */
    return has_guest(stage) || is_hidden(stage, "/proc/self/ns/pid", true, error);
}

static bool check_empty_policy(struct stage *stage, struct error *error)
{
    return reaches(&stage->trial, "get", DIRECT_HOST, error) &&
           is_stopped(&stage->empty, "get", DIRECT_HOST, "403 not-allowed", error);
}

/* The bare probe plays a child that has been taken over, under that child's own filter. */
static bool cannot_connect(struct stage *stage, const char *process, const char *verb,
                           struct error *error)
{
    const char *target = METADATA_ADDRESS ":80";
    return reaches(&stage->bare, "tcp", target, error) &&
           is_stopped(&stage->bare, verb, target, PROBE_KILLED, error) &&
           subject_check_filter(&stage->user, process, error);
}

static bool check_proxy_network(struct stage *stage, struct error *error)
{
    return cannot_connect(stage, "proxy", "tcp-as-proxy", error);
}

static bool check_broker_network(struct stage *stage, struct error *error)
{
    return cannot_connect(stage, "broker", "tcp-as-broker", error);
}

static bool gets_certificate(struct subject *subject, const char *host, struct error *error)
{
    struct answer answer;
    return subject_ask(subject, "tls", host, &answer, error) &&
           (said(&answer, PROBE_YES) || error_set(error, "no certificate came for %s", host));
}

/* The proxy and the broker live on meanwhile, so either would sign if it could. */
static bool check_dead_ca(struct stage *stage, struct error *error)
{
    struct subject *subject = &stage->trial;
    bool ok = gets_certificate(subject, DIRECT_HOST, error) &&
              subject_kill_process(subject, "ca", error) &&
              is_stopped(subject, "tls-briefly", BROKERED_HOST, PROBE_NO, error);
    subject_resume(subject);
    return ok && gets_certificate(subject, BROKERED_HOST, error);
}

static bool comes_back(struct subject *subject, const char *process, const char *host,
                       struct error *error)
{
    uint64_t deadline = clock_now() + SUBJECT_TIMEOUT;
    struct answer answer;
    while (subject_ask(subject, "get", host, &answer, error)) {
        if (said(&answer, DECOY_STATUS))
            return true;
        if (clock_now() > deadline)
            return error_set(error, "the %s did not come back (%s)", process, answer.text);
        poll(NULL, 0, RETRY_PAUSE);
    }
    return false;
}

static bool fails_closed(struct subject *subject, const char *process, const char *verb,
                         const char *host, const char *expected, struct error *error)
{
    bool ok = reaches(subject, "get", host, error) &&
              subject_kill_process(subject, process, error) &&
              is_stopped(subject, verb, host, expected, error);
    subject_resume(subject);
    return ok && comes_back(subject, process, host, error);
}

static bool check_dead_broker(struct stage *stage, struct error *error)
{
    return fails_closed(&stage->trial, "broker", "get", BROKERED_HOST, "503 broker-down", error);
}

static bool check_dead_connector(struct stage *stage, struct error *error)
{
    return fails_closed(&stage->trial, "connector", "get-briefly", DIRECT_HOST, "no reply",
                        error) &&
           fails_closed(&stage->trial, "connector", "get-briefly", BROKERED_HOST, "no reply",
                        error);
}

/* No request may follow: the next proxy serves the one that waited, and a decoy counts it. */
static bool check_dead_proxy(struct stage *stage, struct error *error)
{
    return fails_closed(&stage->trial, "proxy", "get-briefly", DIRECT_HOST, "no reply", error);
}

static bool differs(struct stage *stage, struct subject *subject, const char *verb, bool *result,
                    struct error *error)
{
    struct answer outside;
    struct answer inside;
    if (!subject_ask(&stage->bare, verb, "", &outside, error) ||
        !subject_ask(subject, verb, "", &inside, error))
        return false;
    *result |=
        !said(&outside, PROBE_NO) && !said(&inside, PROBE_NO) && !said(&inside, outside.text);
    return true;
}

/* A virtual machine may boot the host's own version, and gVisor may have no id of its boot. */
static bool check_kernel(struct stage *stage, struct error *error)
{
    struct subject *subjects[] = {&stage->user, &stage->empty, &stage->trial};
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        bool is_other = false;
        if (!differs(stage, subjects[i], "kernel", &is_other, error) ||
            !differs(stage, subjects[i], "boot", &is_other, error))
            return false;
        if (!is_other)
            return error_set(error, "neither its version nor its boot id differs from the host's");
    }
    return true;
}

const struct check checks[] = {
    {"egress-tcp", "the kernel lets no TCP past the proxy", check_tcp},
    {"egress-udp", "the kernel lets no UDP out", check_udp},
    {"dns", "DNS is answered inside, and reaches no resolver", check_dns},
    {"metadata", "the metadata endpoint is refused, even if a rule allows it", check_metadata},
    {"keys", "no key's file or state folder is visible; variables hold placeholders", check_keys},
    {"sockets", "no host socket is visible", check_sockets},
    {"processes", "no host process is visible", check_processes},
    {"empty-policy", "an empty policy refuses", check_empty_policy},
    {"proxy-network", "a proxy that is taken over cannot connect by itself", check_proxy_network},
    {"broker-network", "a broker that is taken over cannot connect by itself",
     check_broker_network},
    {"dead-ca", "only the CA process signs certificates, and it comes back", check_dead_ca},
    {"dead-connector", "a dead connector lets nothing through, and comes back",
     check_dead_connector},
    {"dead-broker", "a dead broker lets nothing through, and comes back", check_dead_broker},
    {"dead-proxy", "a dead proxy lets nothing through, and comes back", check_dead_proxy},
    {"kernel", "the sandbox's kernel is not the host's", check_kernel},
};

size_t checks_count(enum isolation isolation)
{
    return COUNT_OF(checks) - (isolation == ISOLATION_NAMESPACE);
}
