/*
 * Looks inside the view's folders for what their names do not show:
 *
 * - sockets and FIFOs, which work even on a read-only mount, and are covered;
 * - other names of a secret's file, which are refused;
 * - other names of a pinned file, which are pinned too.
 *
 * The working folder and the shares are walked, since the kernel's list of sockets lacks FIFOs,
 * those of other network namespaces, and those that were bound by a relative name or moved. The
 * folders of programs are too large to walk at every start, so there that list has to do.
 */
#pragma once

#include "sandbox/view.h"
#include "sandbox/words.h"

MUST_CHECK bool survey_view(struct view *view, const struct policy *policy,
                            const struct words *pinned, struct error *error);

/*
 * For a view that is in use, and stays as it is: refuses other names of a secret's file, and
 * writable ones of `upstream.ca_file`.
 */
MUST_CHECK bool survey_again(struct view *view, const struct policy *policy, struct error *error);
