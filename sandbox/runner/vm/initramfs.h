/* The guest's first files: this program and its libraries, the modules, and the settings. */
#pragma once

#include "lib/base/error.h"

/* The end of the kernel's command line, which starts this program from there. */
#define INITRAMFS_COMMAND "rdinit=/loader -- --library-path / /keyhole"

/* A file in memory, or -1. Call it in the sandbox. */
MUST_CHECK int initramfs_make(char **settings, struct error *error);
