#include "cli/policy_options.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/remembered.h"
#include "config/state.h"
#include "lib/base/memory.h"

static void append(struct slice **items, size_t *count, const char *value)
{
    *items = resize_array(*items, *count + 1, sizeof **items);
    (*items)[(*count)++] = slice_of(value);
}

void policy_options_allow(struct policy_options *options, const char *rule)
{
    append(&options->allow, &options->allow_count, rule);
}

bool policy_options_take(struct policy_options *options, struct arguments *arguments)
{
    const char *value = NULL;
    if (arguments_value(arguments, "--allow", &value)) {
        policy_options_allow(options, value);
        return true;
    }
    if (arguments_value(arguments, "--preset", &value)) {
        append(&options->presets, &options->preset_count, value);
        return true;
    }
    if (!arguments_value(arguments, "-c", &value))
        return false;
    if (options->file_count == POLICY_LAYER_LIMIT)
        arguments_fail(arguments, "-c is given more than %d times", POLICY_LAYER_LIMIT);
    options->files[options->file_count++] = value;
    return true;
}

bool policy_push_take(struct policy_options *options, struct arguments *arguments)
{
    const char *value = NULL;
    if (!arguments_value(arguments, "--push", &value))
        return false;
    append(&options->pushes, &options->push_count, value);
    return true;
}

void policy_options_use_remembered(struct policy_options *options)
{
    bool is_chosen = options->file_count || options->folder || options->service;
    SCOPED_STRING remembered = is_chosen ? NULL : remembered_find();
    if (!remembered)
        return;
    /* The default policy stays first, so its limits still count all runs together. */
    struct error ignored;
    struct stat status;
    SCOPED_STRING first = default_policy_path(&ignored);
    if (first && (lstat(first, &status) == 0 || (errno != ENOENT && errno != ENOTDIR)))
        WORDS_ADD(&options->found, first);
    WORDS_ADD(&options->found, remembered);
    for (size_t i = 0; i < options->found.count; i++)
        options->files[options->file_count++] = options->found.items[i];
}

void policy_options_use_working_folder(struct policy_options *options)
{
    options->checkout = allocate(sizeof *options->checkout);
    policy_options_use_remembered(options);
}

void policy_options_free(struct policy_options *options)
{
    if (options->checkout)
        checkout_free(options->checkout);
    free(options->checkout);
    words_free(&options->found);
    free(options->pushes);
    free(options->allow);
    free(options->presets);
    *options = (struct policy_options){0};
}

bool policy_folder_take(struct policy_options *options, struct arguments *arguments)
{
    return arguments_once(arguments, "--policies", &options->folder, "; name one folder");
}

void policy_folder_check_flags(const struct policy_options *options,
                               const struct arguments *arguments)
{
    if (options->folder && (options->file_count || options->allow_count || options->preset_count))
        arguments_fail(arguments, "--policies does not go with -c, --preset or --allow; put the "
                                  "rules in the folder's files");
}
