#include "tests/unit/support/namespace.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

static void write_and_close(int descriptor, struct slice contents)
{
    struct error error;
    REQUIRE(descriptor >= 0 && descriptor_write_all(descriptor, contents, &error));
    close(descriptor);
}

static void map_to_root(const char *path, unsigned outer)
{
    char *line = format_string("0 %u 1", outer);
    write_and_close(open(path, O_WRONLY | O_CLOEXEC), slice_of(line));
    free(line);
}

static void configure(int family, unsigned long request, void *argument)
{
    int descriptor = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    REQUIRE(ioctl(descriptor, request, argument) == 0);
    close(descriptor);
}

void namespace_enter(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) < 0)
        fatal("this test runs only in a network namespace of its own, and cannot make one");
    write_and_close(open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC), SLICE("deny"));
    map_to_root("/proc/self/uid_map", user);
    map_to_root("/proc/self/gid_map", group);
    REQUIRE(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    configure(AF_INET, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
}

/* The kernel finishes adding an IPv6 address in the background. */
static void await_address(const struct in6_addr *address)
{
    struct sockaddr_in6 wanted = {.sin6_family = AF_INET6, .sin6_addr = *address};
    int descriptor = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (int tries = 0; bind(descriptor, (struct sockaddr *)&wanted, sizeof wanted) < 0; tries++) {
        REQUIRE(tries < 10000);
        usleep(1000);
    }
    close(descriptor);
}

void namespace_add_address(const char *text)
{
    struct in6_ifreq ipv6 = {.ifr6_prefixlen = 128, .ifr6_ifindex = (int)if_nametoindex("lo")};
    if (inet_pton(AF_INET6, text, &ipv6.ifr6_addr) == 1) {
        configure(AF_INET6, SIOCSIFADDR, &ipv6);
        await_address(&ipv6.ifr6_addr);
        return;
    }
    static unsigned aliases;
    struct ifreq request = {0};
    (void)snprintf(request.ifr_name, sizeof request.ifr_name, "lo:%u", aliases++);
    struct sockaddr_in *address = (struct sockaddr_in *)&request.ifr_addr;
    address->sin_family = AF_INET;
    REQUIRE(inet_pton(AF_INET, text, &address->sin_addr) == 1);
    configure(AF_INET, SIOCSIFADDR, &request);
    address->sin_addr.s_addr = htonl(0xffffff00);
    configure(AF_INET, SIOCSIFNETMASK, &request);
}

void namespace_replace_file(const char *path, struct slice contents)
{
    char temporary[] = "/tmp/keyhole-test-XXXXXX";
    write_and_close(mkostemp(temporary, O_CLOEXEC), contents);
    REQUIRE(mount(temporary, path, NULL, MS_BIND, NULL) == 0);
    unlink(temporary);
}

int status_of_child(void (*body)(const void *argument), const void *argument)
{
    (void)fflush(NULL);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        /* Otherwise cmocka would catch the failure and run the remaining tests here too. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        (void)signal(SIGSEGV, SIG_DFL);
        (void)signal(SIGSYS, SIG_DFL);
        body(argument);
        _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}
