/* The guest's kernel and its modules, as a distribution installs them. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/words.h"

struct kernel {
    char *image;
    char *modules; /* the folder of its version */
};

/*
 * Finds the newest kernel that has what a guest needs, in the boot and lib/modules folders of
 * `given`, which is null for the machine's own. Whether or not this succeeds, free `kernel`.
 */
MUST_CHECK bool kernel_find(const char *given, struct kernel *kernel, struct error *error);
void kernel_free(struct kernel *kernel);

/* Gives `take` each module that a guest needs and is not built in, in the order of loading. */
MUST_CHECK bool kernel_read_modules(const char *folder,
                                    void (*take)(void *context, struct slice contents),
                                    void *context, struct error *error);

/*
 * The kernel inside an image, as a file in memory that qemu can start at its PVH entry. Gives -1
 * if it has no such entry or cannot be unpacked; the image then has to unpack itself.
 */
int kernel_unpack(const char *image);
