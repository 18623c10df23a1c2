/*
 * Linked with the fuzzer: libsodium's random bytes become the same in every run. Otherwise the keys
 * of hash tables would change the edges that an input reaches, and a seed would repeat nothing.
 */
#include <sodium.h>
#include <string.h>

static const char *name(void)
{
    return "steady";
}

static void fill(void *bytes, size_t size)
{
    static _Atomic uint64_t calls;
    uint64_t call = calls++;
    unsigned char seed[randombytes_SEEDBYTES] = {0};
    memcpy(seed, &call, sizeof call);
    randombytes_buf_deterministic(bytes, size, seed);
}

static uint32_t number(void)
{
    uint32_t value = 0;
    fill(&value, sizeof value);
    return value;
}

__attribute__((constructor)) static void install(void)
{
    static randombytes_implementation steady = {
        .implementation_name = name, .random = number, .buf = fill};
    randombytes_set_implementation(&steady);
}
