/* The signatures are those of the two examples in the S3 API Reference. */
#include "broker/aws/chunks.h"

#include "tests/unit/support/unit.h"

#define ANY "0000000000000000000000000000000000000000000000000000000000000000"
#define LAST "0;chunk-signature=" ANY "\r\n"

static const char *const unsigned_yet[] = {ANY, ANY, ANY, ANY, ANY};
/* Of the head, the three chunks and the trailer. */
static const char *const plain[] = {
    "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
    "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
    "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
    "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9",
    NULL,
};
static const char *const with_trailer[] = {
    "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
    "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
    "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
    "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992",
    "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435",
};

static struct buffer make_body(const char *const *signatures, const char *field_end)
{
    static const size_t sizes[] = {65536, 1024, 0};
    struct buffer body = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buffer_printf(&body, "%zx;chunk-signature=%s\r\n", sizes[i], signatures[i + 1]);
        for (size_t j = 0; j < sizes[i]; j++)
            buffer_put_u8(&body, 'a');
        buffer_append(&body, slice_of(sizes[i] ? "\r\n" : ""));
    }
    if (field_end)
        buffer_printf(&body, "x-amz-checksum-crc32c:sOO8/Q==%sx-amz-trailer-signature:%s\r\n",
                      field_end, signatures[4]);
    buffer_append(&body, SLICE("\r\n"));
    return body;
}

static enum refusal sign(const char *seed, bool has_trailer, struct slice body, size_t step,
                         struct buffer *output)
{
    struct aws_chunks chunks = {
        .signer = {SLICE("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"), SLICE("20130524T000000Z"),
                   SLICE("20130524/us-east-1/s3/aws4_request")},
        .has_trailer = has_trailer,
    };
    memcpy(chunks.signature, seed, sizeof chunks.signature);
    struct failure failure = {0};
    for (; body.length && !failure.refusal; body = slice_drop(body, step))
        failure = aws_chunks_sign(&chunks, slice_take(body, step), output);
    if (!failure.refusal)
        failure = aws_chunks_finish(&chunks);
    aws_chunks_free(&chunks);
    return failure.refusal;
}

static void chunks_get_the_published_signatures_however_they_are_split(UNUSED void **state)
{
    static const char *const field_ends[] = {NULL, "\r\n", "\n\r\n"};
    for (size_t i = 0; i < COUNT_OF(field_ends); i++) {
        const char *const *signatures = field_ends[i] ? with_trailer : plain;
        struct buffer body = make_body(unsigned_yet, field_ends[i]);
        struct buffer expected = make_body(signatures, field_ends[i]);
        for (size_t step = 1; step < 1000000; step *= 47) {
            struct buffer output = {0};
            assert_int_equal(
                sign(signatures[0], field_ends[i] != NULL, buffer_slice(&body), step, &output), 0);
            assert_true(slice_equal(buffer_slice(&output), buffer_slice(&expected)));
            buffer_free(&output);
        }
        buffer_free(&body);
        buffer_free(&expected);
    }
}

static void anything_else_is_refused(UNUSED void **state)
{
    static const struct {
        const char *body;
        bool has_trailer;
        enum refusal refusal;
    } cases[] = {
        {"", false, REFUSAL_MALFORMED},
        {LAST, false, REFUSAL_MALFORMED},
        {LAST "\r\nx", false, REFUSAL_MALFORMED},
        {LAST "\r\n", true, REFUSAL_MALFORMED},
        {LAST "x-amz-acl:public\r\nx-amz-trailer-signature:" ANY "\r\n\r\n", true,
         REFUSAL_MALFORMED},
        {"0\r\n\r\n", false, REFUSAL_MALFORMED},
        {"-" LAST "\r\n", false, REFUSAL_MALFORMED},
        {"1000000000000000" LAST "\r\n", false, REFUSAL_MALFORMED},
        {"1;chunk-signature=" ANY "\r\nabc" LAST "\r\n", false, REFUSAL_MALFORMED},
        {"100001;chunk-signature=" ANY "\r\n", false, REFUSAL_BODY_TOO_LARGE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer output = {0};
        assert_int_equal(sign(ANY, cases[i].has_trailer, slice_of(cases[i].body), 7, &output),
                         cases[i].refusal);
        buffer_free(&output);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_get_the_published_signatures_however_they_are_split),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
