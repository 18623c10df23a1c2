/* No permitted document hides a mutation that is put before it or after it. */
#include "policy/graphql.h"
#include "fuzz/fuzz.h"
#include "lib/base/buffer.h"

static const struct slice permitted = SLICE_INIT("addComment");

static bool permits_joined(struct slice first, struct slice second)
{
    struct buffer document = {0};
    buffer_append(&document, first);
    buffer_put_u8(&document, '\n');
    buffer_append(&document, second);
    enum graphql_verdict verdict = graphql_judge(buffer_slice(&document), &permitted, 1).verdict;
    buffer_free(&document);
    return verdict == GRAPHQL_PERMITTED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice document = fuzz_input(data, size);
    struct graphql_finding finding = graphql_judge(document, &permitted, 1);
    if (finding.verdict == GRAPHQL_MUTATION)
        PROPERTY(graphql_is_name(finding.mutation) && !slice_equal(finding.mutation, permitted));
    if (finding.verdict != GRAPHQL_PERMITTED) {
        PROPERTY(graphql_judge(document, NULL, 0).verdict != GRAPHQL_PERMITTED);
        return 0;
    }
    PROPERTY(!permits_joined(document, SLICE("mutation { erase }")));
    PROPERTY(!permits_joined(SLICE("mutation { erase }"), document));
    return 0;
}
