#include "cli/log/filter.h"

#include "cli/log/moment.h"
#include "ipc/audit_record.h"

static void add_choice(struct filter_choices *choices, struct slice text,
                       const struct arguments *arguments)
{
    if (choices->count == FILTER_CHOICE_LIMIT)
        arguments_fail(arguments, "a filter takes at most %d values", FILTER_CHOICE_LIMIT);
    choices->items[choices->count++] = text;
}

/* A pattern that can match nothing would look like a log with nothing in it. */
static struct slice read_host_pattern(const char *text, const struct arguments *arguments)
{
    struct slice pattern = slice_of(text);
    if (slice_ends_with(pattern, SLICE(".")))
        pattern.length--;
    struct slice name = slice_drop(pattern, slice_starts_with(pattern, SLICE("*.")) ? 2 : 0);
    bool bracketed = slice_starts_with(name, SLICE("[")) && slice_ends_with(name, SLICE("]"));
    bool valid = name.length && slice_is_alphanumeric(name, bracketed ? "[:.]" : "-._");
    if (!valid && !slice_is(pattern, "*"))
        arguments_fail(arguments, "--host takes a host alone, or *.DOMAIN, not '%s'", text);
    return pattern;
}

bool filter_take(struct filter *filter, struct arguments *arguments)
{
    const char *text = NULL;
    if (arguments_value(arguments, "--sandbox", &text)) {
        add_choice(&filter->sandboxes, slice_of(text), arguments);
    } else if (arguments_value(arguments, "--host", &text)) {
        add_choice(&filter->hosts, read_host_pattern(text, arguments), arguments);
    } else if (arguments_value(arguments, "--since", &text)) {
        filter->has_since = true;
        if (!moment_parse_relative(slice_of(text), (int64_t)(audit_clock() / 1000), &filter->since))
            arguments_fail(arguments,
                           "--since takes a duration (10m, 2h, 7d), a time (14:30) or a date "
                           "(2026-01-02, 2026-01-02T14:30:00Z), not '%s'",
                           text);
    } else {
        return arguments_switch(arguments, "--denied", &filter->denied);
    }
    return true;
}

/* As in a rule, `*.example.com` is any depth below it and not example.com itself. */
static bool host_matches(struct slice pattern, struct slice host)
{
    if (!slice_starts_with(pattern, SLICE("*")))
        return slice_equal_fold(pattern, host);
    struct slice suffix = slice_drop(pattern, 1);
    return host.length > suffix.length &&
           slice_equal_fold(suffix, slice_drop(host, host.length - suffix.length));
}

static bool is_chosen(const struct filter_choices *choices, struct slice text,
                      bool (*matches)(struct slice choice, struct slice text))
{
    for (size_t i = 0; i < choices->count; i++) {
        if (matches(choices->items[i], text))
            return true;
    }
    return choices->count == 0;
}

bool filter_has_sandbox(const struct filter *filter, struct slice sandbox)
{
    return is_chosen(&filter->sandboxes, sandbox, slice_equal);
}

bool filter_passes(const struct filter *filter, const struct entry *entry)
{
    return (!filter->denied || entry->denied) &&
           (!filter->has_since || entry->time >= filter->since) &&
           filter_has_sandbox(filter, entry->sandbox) &&
           is_chosen(&filter->hosts, entry->host, host_matches);
}
