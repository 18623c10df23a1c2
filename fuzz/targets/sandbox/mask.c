/* In every format, unmasking a masked file gives the file back, and masking has one result. */
#include "sandbox/workspace/keys/mask.h"
#include "fuzz/fuzz.h"

static void check_format(const char *path, struct slice input)
{
    static const struct masker masker;
    struct buffer masked = {0};
    struct buffer again = {0};
    struct error error;
    enum mask_result result = mask_file(&masker, path, input, &masked);
    PROPERTY((result == MASK_REPLACED) == (buffer_length(&masked) > 0));
    PROPERTY(mask_file(&masker, path, input, &again) == result);
    PROPERTY(slice_equal(buffer_slice(&again), buffer_slice(&masked)));

    buffer_clear(&again);
    struct slice shown = result == MASK_HARMLESS ? input : buffer_slice(&masked);
    PROPERTY(unmask_file(&masker, path, input, shown, &again, &error) == (result != MASK_HIDDEN));
    PROPERTY(result == MASK_HIDDEN || slice_equal(buffer_slice(&again), input));

    buffer_free(&masked);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {"/.env",   "/a.tfvars", "/secrets.yml", "/secrets.json",
                                        "/.netrc", "/.pgpass",  "/a.pem"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        check_format(paths[i], fuzz_input(data, size));

    struct buffer masked = {0};
    mask_logins(&(struct masker){0}, "/.git/config", fuzz_input(data, size), &masked);
    buffer_free(&masked);
    return 0;
}
