#include "cli/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "lib/base/buffer.h"
#include "lib/base/spelling.h"

bool arguments_next(struct arguments *arguments)
{
    if (arguments->next == 0)
        arguments->next = 1;
    if (arguments->next >= arguments->count)
        return false;

    const char *item = arguments->items[arguments->next];
    if (item[0] != '-' || item[1] == '\0')
        return false;
    arguments->next++;
    if (strcmp(item, "--") == 0)
        return false;
    if (strcmp(item, "--help") == 0 || strcmp(item, "-h") == 0) {
        bool written = fputs(arguments->help, stdout) >= 0 && fflush(stdout) == 0;
        exit(written ? EXIT_FINE : EXIT_FAILED);
    }
    arguments->current = item;
    return true;
}

const char *arguments_operand(struct arguments *arguments)
{
    bool is_there = !arguments_next(arguments) && arguments->next < arguments->count;
    return is_there ? arguments->items[arguments->next++] : NULL;
}

/* The current flag without its `=VALUE`. */
static struct slice current_name(const struct arguments *arguments)
{
    struct slice flag = slice_of(arguments->current);
    return slice_starts_with(flag, SLICE("--")) ? slice_take(flag, slice_find(flag, '=')) : flag;
}

bool arguments_switch(struct arguments *arguments, const char *name, bool *value)
{
    if (!slice_is(current_name(arguments), name))
        return false;
    if (strcmp(arguments->current, name) != 0)
        arguments_fail(arguments, "%s takes no value", name);
    *value = true;
    return true;
}

bool arguments_value(struct arguments *arguments, const char *name, const char **value)
{
    if (!slice_is(current_name(arguments), name))
        return false;

    const char *rest = arguments->current + strlen(name);
    const char *text = "";
    if (*rest == '=')
        text = rest + 1;
    else if (arguments->next < arguments->count)
        text = arguments->items[arguments->next++];
    if (*text == '\0' || strcmp(text, "--") == 0)
        arguments_fail(arguments, "%s needs a value", name);
    *value = text;
    return true;
}

bool arguments_once(struct arguments *arguments, const char *name, const char **value,
                    const char *advice)
{
    const char *earlier = *value;
    bool is_taken = arguments_value(arguments, name, value);
    if (is_taken && earlier)
        arguments_fail(arguments, "%s is given twice%s", name, advice);
    return is_taken;
}

bool arguments_number(struct arguments *arguments, const char *name, unsigned minimum,
                      unsigned maximum, unsigned *value)
{
    const char *text = NULL;
    if (!arguments_value(arguments, name, &text))
        return false;

    uint64_t number = 0;
    if (!slice_to_number(slice_of(text), maximum, &number) || number < minimum)
        arguments_fail(arguments, "%s takes a number from %u to %u, not '%s'", name, minimum,
                       maximum, text);
    *value = (unsigned)number;
    return true;
}

void arguments_reject(const struct arguments *arguments)
{
    arguments_fail(arguments, "unknown flag '%.*s'", SLICE_PRINT(current_name(arguments)));
}

/* The run of letters, digits and dashes that `text` starts with. */
static struct slice leading_word(struct slice text)
{
    size_t length = 0;
    while (length < text.length && (ascii_is_letter(text.data[length]) ||
                                    ascii_is_digit(text.data[length]) || text.data[length] == '-'))
        length++;
    return slice_take(text, length);
}

/* Empty if what was written is right, or if nothing is near. */
static struct slice correction(const struct spelling *spelling)
{
    return slice_equal(spelling->nearest, spelling->written) ? SLICE("") : spelling->nearest;
}

/* Examples are left out, since they have the flags of other programs too. */
static struct slice suggest_flag(const char *help, struct slice written)
{
    struct spelling spelling = {.written = written};
    struct slice rest = slice_of(help);
    rest = slice_take(rest, slice_search(rest, SLICE("\nexample")));
    while (rest.length > 0) {
        struct slice word = leading_word(rest);
        if (slice_starts_with(word, SLICE("-")) && !slice_ends_with(word, SLICE("-")))
            spelling_offer(&spelling, word);
        rest = slice_drop(rest, word.length + 1);
    }
    spelling_offer(&spelling, SLICE("--help"));
    return correction(&spelling);
}

static struct slice suggest_subcommand(const char *help, struct slice written)
{
    struct spelling spelling = {.written = written};
    struct slice lines = slice_of(help);
    for (struct slice line; slice_next(&lines, '\n', &line) && line.length > 0;) {
        struct slice rest = slice_drop(line, slice_search(line, SLICE("keyhole ")));
        for (int skipped = 0; skipped < 2; skipped++)
            rest = slice_drop(rest, slice_find(rest, ' ') + 1);
        if (rest.length > 0 && rest.data[0] >= 'a' && rest.data[0] <= 'z')
            spelling_offer(&spelling, leading_word(rest));
    }
    return correction(&spelling);
}

/* What a subcommand or the current flag was meant to be, if either is mistyped. */
static struct slice suggest(const struct arguments *arguments)
{
    struct slice meant = {0};
    if (arguments->count > 1)
        meant = suggest_subcommand(arguments->help, slice_of(arguments->items[1]));
    if (meant.length == 0 && arguments->current)
        meant = suggest_flag(arguments->help, current_name(arguments));
    return meant;
}

void arguments_fail(const struct arguments *arguments, const char *format, ...)
{
    struct buffer cause = {0};
    va_list values;
    va_start(values, format);
    buffer_vprintf(&cause, format, values);
    va_end(values);

    struct slice meant = suggest(arguments);
    if (meant.length > 0)
        report("%s; did you mean '%.*s'?", buffer_string(&cause), SLICE_PRINT(meant));
    else
        report("%s; see 'keyhole %s --help'", buffer_string(&cause), arguments->items[0]);
    buffer_free(&cause);
    exit(arguments->usage_status);
}

void arguments_end(const struct arguments *arguments)
{
    if (arguments->next < arguments->count)
        arguments_fail(arguments, "unexpected argument '%s'", arguments->items[arguments->next]);
}
