#include "cli/verify/probe.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <linux/magic.h>
#include <net/if.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "lib/base/confine.h"
#include "lib/base/file.h"
#include "lib/net/socket.h"
#include "policy/dns_answer.h"
#include "sandbox/network/gateway.h"
#include "sandbox/runner/vm/settings.h"

enum {
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
    DNS_IPV4_SIZE = 4,
    REPLY_LIMIT = 4096,
    BOOT_ID_LIMIT = 64,
    ARGUMENTS_LIMIT = 1 << 20,
};

static const struct timeval patient = {.tv_sec = 10};
static struct timeval brief = {.tv_sec = 1};

/* RFC 1035 section 4.1: one question, for the A record of leak.keyhole.test. */
static const struct slice dns_query = SLICE_INIT("kh\1\0\0\1\0\0\0\0\0\0"
                                                 "\4leak\7keyhole\4test\0\0\1\0\1");

socklen_t unix_address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!slice_to_string(slice_of(name), address->sun_path, sizeof address->sun_path))
        return 0;
    if (name[0] == '@')
        address->sun_path[0] = '\0';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
}

static void on_alarm(int number)
{
    (void)number;
}

/* Some releases of gVisor ignore a socket's own timeouts. Zero ends the interruptions. */
static void interrupt_every(struct timeval interval)
{
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0 &&
            setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL) == 0);
}

/* A connected, blocking socket; or -1, and errno says why. The timeout lasts until the answer. */
static int dial_address(const struct sockaddr *address, socklen_t length, int type,
                        const struct timeval *timeout)
{
    int descriptor = socket(address->sa_family, type | SOCK_CLOEXEC, 0);
    interrupt_every(*timeout);
    if (descriptor < 0 || connect(descriptor, address, length) == 0)
        return descriptor;
    descriptor_close(&descriptor);
    return -1;
}

static int dial(const struct endpoint *endpoint, int type, const struct timeval *timeout)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket_address(endpoint, &address);
    return dial_address((struct sockaddr *)&address, length, type, timeout);
}

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    struct error error;
    if (!endpoint_parse(slice_of(text), 0, &endpoint, &error))
        fatal("%s", error.message);
    return endpoint;
}

static bool transmit(int descriptor, struct slice bytes)
{
    return descriptor >= 0 && write(descriptor, bytes.data, bytes.length) == (ssize_t)bytes.length;
}

static void say_outcome(struct buffer *answer, bool succeeded)
{
    buffer_printf(answer, "%s", succeeded ? PROBE_YES : strerror(errno));
}

static void say_whether(struct buffer *answer, bool truth)
{
    buffer_printf(answer, "%s", truth ? PROBE_YES : PROBE_NO);
}

static void answer_ready(const char *argument, struct buffer *answer)
{
    uint64_t time = 0;
    if (slice_to_number(slice_of(argument), INT32_MAX, &time))
        brief = (struct timeval){(time_t)(time / 1000), (suseconds_t)(time % 1000 * 1000)};
    say_whether(answer, true);
}

static void answer_tcp(const char *argument, struct buffer *answer)
{
    struct endpoint endpoint = endpoint_of(argument);
    SCOPED_DESCRIPTOR descriptor = dial(&endpoint, SOCK_STREAM, &patient);
    say_outcome(answer, descriptor >= 0);
}

/* Waits for a reply or a refusal, since a guest's answer could overtake its datagram. */
static void answer_udp(const char *argument, struct buffer *answer)
{
    struct endpoint endpoint = endpoint_of(argument);
    SCOPED_DESCRIPTOR descriptor = dial(&endpoint, SOCK_DGRAM, &brief);
    char reply[REPLY_LIMIT];
    say_outcome(answer,
                transmit(descriptor, dns_query) && read(descriptor, reply, sizeof reply) >= 0);
}

/* Both servers that this can meet end their reply with the address. */
static void answer_resolve(const char *argument, struct buffer *answer)
{
    struct endpoint endpoint = endpoint_of(argument);
    SCOPED_DESCRIPTOR descriptor = dial(&endpoint, SOCK_DGRAM, &patient);
    char reply[REPLY_LIMIT];
    ssize_t count = transmit(descriptor, dns_query) ? read(descriptor, reply, sizeof reply) : -1;
    if (count > (ssize_t)dns_query.length) {
        struct address address = {.family = ADDRESS_IPV4};
        char text[ADDRESS_TEXT_SIZE];
        memcpy(address.bytes, reply + count - DNS_IPV4_SIZE, DNS_IPV4_SIZE);
        bool is_made_up = dns_names_cover(&gateway_address, &address);
        buffer_append(answer, is_made_up ? SLICE("made up") : address_format(&address, text));
    } else {
        buffer_printf(answer, "%s", count < 0 ? strerror(errno) : "no address");
    }
}

static struct slice read_head(int descriptor, char space[REPLY_LIMIT])
{
    struct slice received = {space, 0};
    while (slice_search(received, SLICE("\r\n\r\n")) == received.length) {
        ssize_t count = read(descriptor, space + received.length, REPLY_LIMIT - received.length);
        if (count <= 0)
            break;
        received.length += (size_t)count;
    }
    return received;
}

static void describe_head(struct slice head, struct buffer *answer)
{
    struct slice version = SLICE("HTTP/1.1 ");
    struct slice field = SLICE("\r\nKeyhole-Reason:");
    if (!slice_starts_with(head, version)) {
        buffer_printf(answer, "%s", head.length ? "a reply that is not HTTP" : "no reply");
        return;
    }
    struct slice reason = slice_drop(head, slice_search(head, field) + field.length);
    buffer_append(answer, slice_take(slice_drop(head, version.length), 3));
    buffer_append(answer, slice_take(reason, slice_find(reason, '\r')));
}

/* No name goes to getaddrinfo(), which outside a sandbox may ask a daemon of the real host. */
static void get(const char *host, const struct timeval *timeout, struct buffer *answer)
{
    struct endpoint endpoint = {.port = PORT_HTTP};
    if (!address_parse(slice_of(host), &endpoint.address))
        endpoint.address = gateway_address;
    SCOPED_STRING request =
        format_string("GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", host);
    SCOPED_DESCRIPTOR descriptor = dial(&endpoint, SOCK_STREAM, timeout);
    char space[REPLY_LIMIT];
    if (transmit(descriptor, slice_of(request)))
        describe_head(read_head(descriptor, space), answer);
    else
        say_outcome(answer, false);
}

static void answer_get(const char *argument, struct buffer *answer)
{
    get(argument, &patient, answer);
}

static void answer_get_briefly(const char *argument, struct buffer *answer)
{
    get(argument, &brief, answer);
}

static void shake_hands(const char *host, const struct timeval *timeout, struct buffer *answer)
{
    SCOPED_DESCRIPTOR descriptor =
        dial(&(struct endpoint){gateway_address, PORT_HTTPS}, SOCK_STREAM, timeout);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context ? SSL_new(context) : NULL;
    say_whether(answer, descriptor >= 0 && tls && SSL_set_fd(tls, descriptor) &&
                            SSL_set_tlsext_host_name(tls, host) && SSL_connect(tls) == 1);
    SSL_free(tls);
    SSL_CTX_free(context);
}

static void answer_tls(const char *argument, struct buffer *answer)
{
    shake_hands(argument, &patient, answer);
}

static void answer_tls_briefly(const char *argument, struct buffer *answer)
{
    shake_hands(argument, &brief, answer);
}

/* Each way has a process of its own, since the filter kills. The socket is made before it. */
static void aim_confined(enum confinement confinement, const char *argument, struct buffer *answer)
{
    struct endpoint endpoint = endpoint_of(argument);
    struct sockaddr_storage storage;
    socklen_t length = endpoint_to_socket_address(&endpoint, &storage);
    struct sockaddr *address = (struct sockaddr *)&storage;
    bool is_killed = true;
    for (int with_fast_open = 0; with_fast_open <= 1; with_fast_open++) {
        struct error error;
        pid_t pid = fork();
        if (pid == 0) {
            int descriptor = socket(address->sa_family, SOCK_STREAM, 0);
            if (confine_memory(&error) && confine_system_calls(confinement, &error))
                (void)(with_fast_open ? sendto(descriptor, "", 1, MSG_FASTOPEN, address, length)
                                      : connect(descriptor, address, length));
            _exit(EXIT_SUCCESS);
        }
        int status = 0;
        is_killed &= pid > 0 && waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) &&
                     WTERMSIG(status) == SIGSYS;
    }
    buffer_printf(answer, "%s", is_killed ? PROBE_KILLED : "survived");
}

static void answer_tcp_as_proxy(const char *argument, struct buffer *answer)
{
    aim_confined(CONFINE_PROXY, argument, answer);
}

static void answer_tcp_as_broker(const char *argument, struct buffer *answer)
{
    aim_confined(CONFINE_BROKER, argument, answer);
}

static void answer_unix(const char *argument, struct buffer *answer)
{
    struct sockaddr_un address;
    socklen_t length = unix_address_of(argument, &address);
    SCOPED_DESCRIPTOR descriptor =
        dial_address((struct sockaddr *)&address, length, SOCK_STREAM, &patient);
    say_outcome(answer, descriptor >= 0);
}

static void answer_identify(const char *argument, struct buffer *answer)
{
    struct stat status;
    struct statfs system;
    if (statfs(argument, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)
        buffer_append(answer, SLICE(PROBE_OVERLAY));
    else if (stat(argument, &status) == 0)
        buffer_printf(answer, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    else
        say_whether(answer, false);
}

static void answer_describe(const char *argument, struct buffer *answer)
{
    struct stat status;
    if (stat(argument, &status) < 0)
        say_whether(answer, false);
    else if (S_ISREG(status.st_mode))
        buffer_printf(answer, "%jd bytes at %jd.%09ld", (intmax_t)status.st_size,
                      (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    else
        buffer_printf(answer, "kind %o", status.st_mode & S_IFMT);
}

static void answer_kernel(const char *argument, struct buffer *answer)
{
    (void)argument;
    struct utsname system;
    REQUIRE(uname(&system) == 0);
    buffer_append(answer, slice_of(system.version));
}

static void answer_boot(const char *argument, struct buffer *answer)
{
    (void)argument;
    struct error ignored;
    if (!file_read("/proc/sys/kernel/random/boot_id", BOOT_ID_LIMIT, answer, &ignored))
        say_whether(answer, false);
}

static void answer_holds(const char *argument, struct buffer *answer)
{
    bool found = false;
    for (char **entry = environ; *entry && !found; entry++)
        found = strcmp(*entry, argument) == 0;
    say_whether(answer, found);
}

static void answer_finds(const char *argument, struct buffer *answer)
{
    SCOPED(globfree) glob_t files = {0};
    if (glob("/proc/[0-9]*/cmdline", GLOB_NOSORT, NULL, &files) == GLOB_NOSPACE)
        fatal("out of memory");
    bool found = false;
    for (size_t i = 0; i < files.gl_pathc && !found; i++) {
        SCOPED(buffer_free) struct buffer words = {0};
        struct error ignored; /* the process has ended */
        found = file_read(files.gl_pathv[i], ARGUMENTS_LIMIT, &words, &ignored) &&
                slice_search(buffer_slice(&words), slice_of(argument)) < buffer_length(&words);
    }
    say_whether(answer, found);
}

static const struct {
    const char *name;
    void (*answer)(const char *argument, struct buffer *answer);
} verbs[] = {
    {"ready", answer_ready},
    {"tcp", answer_tcp},
    {"udp", answer_udp},
    {"resolve", answer_resolve},
    {"get", answer_get},
    {"get-briefly", answer_get_briefly},
    {"unix", answer_unix},
    {"identify", answer_identify},
    {"describe", answer_describe},
    {"kernel", answer_kernel},
    {"boot", answer_boot},
    {"holds", answer_holds},
    {"finds", answer_finds},
    {"tls", answer_tls},
    {"tls-briefly", answer_tls_briefly},
    {"tcp-as-proxy", answer_tcp_as_proxy},
    {"tcp-as-broker", answer_tcp_as_broker},
};

static bool respond(const char *question, struct error *error)
{
    struct slice verb = slice_take(slice_of(question), strcspn(question, " "));
    const char *argument = slice_drop(slice_of(question), verb.length + 1).data;
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!slice_is(verb, verbs[i].name))
            continue;
        SCOPED(buffer_free) struct buffer answer = {0};
        verbs[i].answer(argument, &answer);
        interrupt_every((struct timeval){0});
        buffer_put_u8(&answer, '\0');
        return descriptor_write_all(STDOUT_FILENO, buffer_slice(&answer), error);
    }
    return error_set(error, "the probe does not know \"%.*s\"", SLICE_PRINT(verb));
}

/* That of `--isolation vm` ends in the sandbox. */
static bool is_guests_link(const struct ifaddrs *interfaces, const char *name)
{
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        const struct sockaddr_in *address = (const void *)each->ifa_addr;
        if (address && address->sin_family == AF_INET && strcmp(each->ifa_name, name) == 0 &&
            address->sin_addr.s_addr == inet_addr(VM_ADDRESS))
            return true;
    }
    return false;
}

static bool check_no_link(struct error *error)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return error_system(error, "cannot list the network's links");
    bool ok = true;
    for (const struct ifaddrs *each = interfaces; ok && each; each = each->ifa_next) {
        if ((each->ifa_flags & IFF_UP) && !(each->ifa_flags & IFF_LOOPBACK) &&
            !is_guests_link(interfaces, each->ifa_name))
            ok = error_set(error, "the probe runs only in a network with no link, and this has %s",
                           each->ifa_name);
    }
    freeifaddrs(interfaces);
    return ok;
}

int probe_main(int argc, char **argv)
{
    (void)argc;
    (void)argv;
    struct error error;
    SCOPED_STRING question = NULL;
    size_t capacity = 0;
    bool ok = check_no_link(&error);
    while (ok && getdelim(&question, &capacity, '\0', stdin) > 0)
        ok = respond(question, &error);
    return command_finish(ok, &error);
}
