/*
 * The input is a document, a NUL and its variables. Each id that jansson finds as the subject of a
 * permitted addComment is among the targets. Any text, as a remote, gives a plain name or none.
 */
#include <jansson.h>

#include "filter/github_mutations.h"
#include "fuzz/fuzz.h"
#include "lib/http/json_text.h"
#include "policy/graphql.h"

struct reading {
    struct slice variables;
    struct github_targets targets;
};

static bool has_target(const struct github_targets *targets, const char *id)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (slice_is(targets->ids[i], id))
            return true;
    }
    return false;
}

static void compare_with_jansson(const struct reading *reading)
{
    json_auto_t *variables =
        json_loadb(reading->variables.data, reading->variables.length, 0, NULL);
    const char *id =
        json_string_value(json_object_get(json_object_get(variables, "input"), "subjectId"));
    PROPERTY(!id || has_target(&reading->targets, id));
}

static bool permits(void *context, struct slice name, struct slice arguments)
{
    struct reading *reading = context;
    size_t count = reading->targets.count;
    if (!slice_is(name, "addComment") ||
        github_find_targets(name, arguments, reading->variables, &reading->targets))
        return false;
    PROPERTY(reading->targets.count > count);
    if (slice_is(arguments, "(input:$input)"))
        compare_with_jansson(reading);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_input(data, size);
    struct slice repository = github_repository_of_remote(input);
    PROPERTY(!repository.length || github_is_repository(repository));

    struct slice document;
    struct reading reading = {0};
    slice_cut(input, '\0', &document, &reading.variables);
    reading.variables = json_text_check(reading.variables, JSON_STRINGS_VALID);
    graphql_judge(document, permits, &reading);
    for (size_t i = 0; i < reading.targets.count; i++)
        PROPERTY(slice_is_alphanumeric(reading.targets.ids[i], "_-+/="));
    return 0;
}
