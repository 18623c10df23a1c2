/*
 * Stands in for lib/base/confine.c in tests/leakcheck, and nowhere else: LeakSanitizer has to
 * trace the process and open files, which a confined child process cannot do.
 */
#include "lib/base/confine.h"

bool confine_memory(struct error *error)
{
    (void)error;
    return true;
}

void confine_network(bool needs_user_ids)
{
    (void)needs_user_ids;
}

bool confine_privileges(struct error *error)
{
    (void)error;
    return true;
}

bool confine_system_calls(enum confinement confinement, struct error *error)
{
    (void)confinement;
    (void)error;
    return true;
}
