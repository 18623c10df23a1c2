#include "sandbox/network/interface/diversion.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/process.h"
#include "lib/net/socket.h"
#include "sandbox/network/interface/interface.h"
#include "sandbox/network/interface/ruleset.h"

#define NFT_PATH "/usr/sbin/nft"

enum {
    OUTPUT_LIMIT = 64 * 1024,
    QUOTE_LIMIT = 300,
};

static bool open_socket(const char *name, const struct address *address, int type,
                        struct diversion_socket *result, struct error *error)
{
    struct sockaddr_storage local;
    socklen_t length = endpoint_to_socket_address(&(struct endpoint){*address, 0}, &local);
    int descriptor = socket(local.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    result->descriptor = descriptor;
    /* The table knows our sockets by IP_TRANSPARENT. It also lets us bind a tentative address. */
    if (descriptor >= 0 && socket_set_option(descriptor, IPPROTO_IP, IP_TRANSPARENT, 1) &&
        bind(descriptor, (struct sockaddr *)&local, length) == 0 &&
        socket_local_endpoint(descriptor, &result->local) &&
        setsockopt(descriptor, SOL_SOCKET, SO_BINDTODEVICE, name, (socklen_t)strlen(name)) == 0)
        return true;
    if (errno == EPERM)
        return error_set(error,
                         "no permission to be the gateway for %s; start keyhole as root, or with "
                         "CAP_NET_ADMIN as an ambient capability",
                         name);
    return error_system(error, "cannot open a socket on %s", name);
}

/* With an empty environment, nft speaks English. */
static bool explain_failure(int output, struct error *error)
{
    SCOPED(buffer_free) struct buffer text = {0};
    if (descriptor_read_all(output, OUTPUT_LIMIT, &text, error)) {
        const char *advice =
            strstr(buffer_string(&text), "Operation not permitted")
                ? "start keyhole as root, or with CAP_NET_ADMIN as an ambient capability"
                : "the kernel needs nf_tables with its inet family, conntrack zones, and the "
                  "modules nft_chain_nat, "
                  "nft_nat, nft_ct, nft_fib_inet, nft_reject_inet and nft_socket";
        struct slice all = buffer_slice(&text);
        struct slice line = slice_take(all, size_min(slice_find(all, '\n'), QUOTE_LIMIT));
        error_format(error, "nft failed (%.*s); %s", SLICE_PRINT(line), advice);
    }
    return false;
}

/* Applies all of `commands` in one transaction, or none. The error says what to do about it. */
static bool nft_apply(struct slice commands, struct error *error)
{
    SCOPED_DESCRIPTOR input = memory_file("ruleset", commands, error);
    if (input < 0)
        return false;
    SCOPED_DESCRIPTOR output = memory_file_empty("nft", error);
    const char *const arguments[] = {NFT_PATH, "-f", "-", NULL};
    struct process_plan plan = {NFT_PATH,
                                arguments,
                                (const char *const[]){NULL},
                                {input, output, output},
                                .descriptor_count = 3};
    int status = 0;
    bool ok = output >= 0 &&
              (process_run(&plan, -1, &status, error) ||
               error_set(error, "%s; install the package nftables", error->message)) &&
              (status == 0 || explain_failure(output, error));
    return ok;
}

static bool install_table(const char *name, const struct diversion *diversion, struct error *error)
{
    SCOPED(buffer_free) struct buffer commands = {0};
    ruleset_write(name, diversion, &commands);
    return nft_apply(buffer_slice(&commands), error);
}

static bool start_listening(int descriptor, struct error *error)
{
    return (setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            listen(descriptor, SOMAXCONN) == 0) ||
           error_system(error, "cannot listen for diverted connections");
}

bool diversions_give_up_capabilities(struct error *error)
{
    return prctl(PR_CAP_AMBIENT, (unsigned long)PR_CAP_AMBIENT_CLEAR_ALL, 0UL, 0UL, 0UL) == 0 ||
           error_system(error, "cannot clear the ambient capabilities");
}

struct diversion *diversion_start(const char *name, struct error *error)
{
    struct diversion *diversion = allocate(sizeof *diversion);
    diversion->traffic.descriptor = diversion->traffic_ipv6.descriptor = -1;
    diversion->dns_udp.descriptor = diversion->dns_tcp.descriptor = -1;
    diversion->lock = interface_lock(name, error);
    struct address ipv4;
    struct address ipv6;
    /* Listening comes after the table, which keeps everybody else away from the sockets. */
    if (diversion->lock >= 0 && interface_inspect(name, &ipv4, &ipv6, error) &&
        open_socket(name, &ipv4, SOCK_STREAM, &diversion->traffic, error) &&
        (!ipv6.family || open_socket(name, &ipv6, SOCK_STREAM, &diversion->traffic_ipv6, error)) &&
        open_socket(name, &ipv4, SOCK_DGRAM, &diversion->dns_udp, error) &&
        open_socket(name, &ipv4, SOCK_STREAM, &diversion->dns_tcp, error) &&
        install_table(name, diversion, error) &&
        start_listening(diversion->traffic.descriptor, error) &&
        (!ipv6.family || start_listening(diversion->traffic_ipv6.descriptor, error)) &&
        start_listening(diversion->dns_tcp.descriptor, error))
        return diversion;
    diversion_free(diversion);
    return NULL;
}

void diversion_free(struct diversion *diversion)
{
    if (!diversion)
        return;
    descriptor_close(&diversion->traffic.descriptor);
    descriptor_close(&diversion->traffic_ipv6.descriptor);
    descriptor_close(&diversion->dns_udp.descriptor);
    descriptor_close(&diversion->dns_tcp.descriptor);
    descriptor_close(&diversion->lock);
    free(diversion);
}

bool diversion_remove(const char *name, struct error *error)
{
    SCOPED(buffer_free) struct buffer commands = {0};
    ruleset_write_removal(name, &commands);
    SCOPED_DESCRIPTOR lock = interface_lock(name, error);
    return lock >= 0 && nft_apply(buffer_slice(&commands), error);
}
