#include "cli/policy_options.h"

#include <stdlib.h>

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

void policy_options_use_working_folder(struct policy_options *options)
{
    options->checkout = allocate(sizeof *options->checkout);
}

void policy_options_free(struct policy_options *options)
{
    if (options->checkout)
        checkout_free(options->checkout);
    free(options->checkout);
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
