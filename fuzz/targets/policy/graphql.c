/* No permitted document hides a mutation that is put before it or after it. */
#include "policy/graphql.h"
#include "fuzz/fuzz.h"
#include "lib/base/buffer.h"

static struct slice permitted = SLICE_INIT("addComment");

/* With a null context, nothing is permitted. */
static bool permits(void *context, struct slice name, struct slice arguments)
{
    (void)arguments;
    return context && slice_equal(name, *(const struct slice *)context);
}

static bool permits_joined(struct slice first, struct slice second)
{
    struct buffer document = {0};
    buffer_append(&document, first);
    buffer_put_u8(&document, '\n');
    buffer_append(&document, second);
    enum graphql_verdict verdict =
        graphql_judge(buffer_slice(&document), permits, &permitted).verdict;
    buffer_free(&document);
    return verdict == GRAPHQL_PERMITTED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice document = fuzz_input(data, size);
    struct graphql_finding finding = graphql_judge(document, permits, &permitted);
    if (finding.verdict == GRAPHQL_MUTATION)
        PROPERTY(graphql_is_name(finding.mutation) && !slice_equal(finding.mutation, permitted));
    if (finding.verdict != GRAPHQL_PERMITTED) {
        PROPERTY(graphql_judge(document, permits, NULL).verdict != GRAPHQL_PERMITTED);
        return 0;
    }
    PROPERTY(!permits_joined(document, SLICE("mutation { erase }")));
    PROPERTY(!permits_joined(SLICE("mutation { erase }"), document));
    return 0;
}
