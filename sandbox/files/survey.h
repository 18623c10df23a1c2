/*
 * Looks inside the view's folders for what their names do not show:
 *
 * - other names of a secret's file, which are refused;
 * - other names of keyhole's own files, which are added to `own_files`, to be held;
 * - sockets among the folders of programs, which work even on a read-only mount, and are covered.
 *
 * Those folders are too large to walk at every start, so the kernel's list of sockets has to do.
 * The working folder and the shares need no covers: no connection passes through an overlay.
 */
#pragma once

#include "lib/base/words.h"
#include "sandbox/files/view.h"

MUST_CHECK bool survey_view(struct view *view, const struct policy *policy, struct words *own_files,
                            struct error *error);

/*
 * For a view that is in use, and stays as it is: refuses other names of a secret's file, and
 * writable ones of `upstream.ca_file`.
 */
MUST_CHECK bool survey_again(struct view *view, const struct policy *policy, struct error *error);
