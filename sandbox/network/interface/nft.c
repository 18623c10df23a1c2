#include "sandbox/network/interface/nft.h"

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/process.h"

#define NFT_PATH "/usr/sbin/nft"

enum {
    OUTPUT_LIMIT = 64 * 1024,
    QUOTE_LIMIT = 300,
};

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

bool nft_apply(struct slice commands, struct error *error)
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
