/* qemu's command line. */
#pragma once

#include "lib/base/error.h"

/* Never through PATH, which may lead into a folder that an agent has written to. */
#define QEMU_PATH "/usr/bin/qemu-system-x86_64"

/* The runner's start(), with the words of settings.h. */
void qemu_start(char **settings, struct error *error);
