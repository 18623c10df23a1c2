/* Work on the CA's key, in a process that ends at once. Private to this folder. */
#pragma once

#include "credentials/ca/authority.h"
#include "lib/base/forked.h"

/* Adds the contents of a new CA's two files. Only for a child. */
MUST_CHECK bool child_generate(struct buffer *key_file, struct buffer *certificate_file,
                               struct error *error);

/* Makes `files` checked, sealed copies of the two, which a later change on disk cannot touch. */
MUST_CHECK bool child_copy_files(const struct authority_files *originals,
                                 struct authority_files *files, struct error *error);
