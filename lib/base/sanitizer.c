/* Linked into sanitizer builds only. The child processes have no environment to take these from. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__asan_default_options(void);

/*
 * LeakSanitizer traces its own process at exit, which confinement forbids. Under gVisor, the probe
 * of `verify` may start with a preloaded library.
 */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
