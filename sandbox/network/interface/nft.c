#include "sandbox/network/interface/nft.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"

#define NFT_PATH "/usr/sbin/nft"

enum {
    OUTPUT_LIMIT = 64 * 1024,
    QUOTE_LIMIT = 300,
};

static bool start(int input, int output, pid_t *child, struct error *error)
{
    char *arguments[] = {(char[]){"nft"}, (char[]){"-f"}, (char[]){"-"}, NULL};
    char *environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    REQUIRE(posix_spawn_file_actions_init(&actions) == 0 &&
            posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
            posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
            posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) == 0 &&
            posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) == 0 &&
            posix_spawn_file_actions_addchdir_np(&actions, "/") == 0);
    int cause = posix_spawn(child, NFT_PATH, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return cause == 0 ||
           error_set(error, "cannot run " NFT_PATH ": %s; install the package nftables",
                     strerror(cause));
}

/* With an empty environment, nft speaks English. */
static bool explain_failure(int output, struct error *error)
{
    struct buffer text = {0};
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
    buffer_free(&text);
    return false;
}

static bool finish(pid_t child, int output, struct error *error)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(error, "cannot wait for nft");
    return (WIFEXITED(status) && WEXITSTATUS(status) == 0) || explain_failure(output, error);
}

bool nft_apply(struct slice commands, struct error *error)
{
    int input = memory_file("ruleset", commands, error);
    if (input < 0)
        return false;
    int output = memfd_create("nft", MFD_CLOEXEC);
    pid_t child = 0;
    bool ok = (output >= 0 && lseek(input, 0, SEEK_SET) == 0) ||
              error_system(error, "cannot prepare to run nft");
    ok = ok && start(input, output, &child, error) && finish(child, output, error);
    descriptor_close(&output);
    descriptor_close(&input);
    return ok;
}
