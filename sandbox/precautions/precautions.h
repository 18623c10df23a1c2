/*
 * Advice about the working folder, which the command can read and write: before a run, the keys
 * that seem to lie in it; afterwards, changes that would take effect outside the sandbox. Nothing
 * here enforces anything, so nothing here fails a run.
 */
#pragma once

struct precautions;

/*
 * Warns about likely keys, and notes the state of the policy file and of git's hooks and
 * configuration. `policy_path` may be null. `warn` is called only from within these two functions,
 * with one line that is safe on a terminal and that names files, never their contents.
 */
struct precautions *precautions_begin(const char *working_folder, const char *policy_path,
                                      void (*warn)(void *context, const char *text), void *context);

/* Warns about what has changed, and frees. Call it once the sandbox is gone. Takes null. */
void precautions_end(struct precautions *precautions);
