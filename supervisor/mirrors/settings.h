/* Each adds the URLs that one kind of client is set to use, as they are written there. */
#pragma once

#include "lib/base/words.h"

MUST_CHECK bool settings_read_npm(struct words *urls, struct error *error);
MUST_CHECK bool settings_read_apt(struct words *urls, struct error *error);
MUST_CHECK bool settings_read_conda(struct words *urls, struct error *error);
MUST_CHECK bool settings_read_images(struct words *urls, struct error *error);
