#include "policy/git_commands.h"

#include "lib/base/encoding.h"

enum {
    LINE_LIMIT = 65520, /* with the four digits of its length */
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
};

enum part {
    PART_SHALLOW,
    PART_COMMANDS,
    PART_CERTIFICATE_HEAD,
    PART_CERTIFICATE_COMMANDS,
    PART_SIGNATURE,
    PART_AFTER_CERTIFICATE,
    PART_AFTER_COMMANDS,
    PART_OPTIONS,
    PART_PACK,
};

static size_t count_hex_digits(struct slice text)
{
    size_t count = 0;
    while (count < text.length && hex_digit_value(text.data[count]) >= 0)
        count++;
    return count;
}

enum git_step git_read_line(struct slice *rest, struct slice *line)
{
    struct slice digits = slice_take(*rest, 4);
    if (count_hex_digits(digits) < digits.length)
        return GIT_BAD;
    if (digits.length < 4)
        return GIT_SHORT;
    size_t length = 0;
    for (size_t i = 0; i < 4; i++)
        length = length * 16 + (size_t)hex_digit_value(digits.data[i]);
    /* Servers differ on whether an empty line, or a marker of protocol version 2, ends a list. */
    if (length > LINE_LIMIT || (length > 0 && length <= 4))
        return GIT_BAD;
    if (length > rest->length)
        return GIT_SHORT;
    *line = slice_drop(slice_take(*rest, length), 4);
    *rest = slice_drop(*rest, length ? length : 4);
    return length ? GIT_LINE : GIT_END;
}

static bool is_id(struct slice text)
{
    return (text.length == SHA1_DIGITS || text.length == SHA256_DIGITS) &&
           count_hex_digits(text) == text.length;
}

static bool is_zero(struct slice id)
{
    while (slice_starts_with(id, SLICE("0")))
        id = slice_drop(id, 1);
    return id.length == 0;
}

/* git allows Unicode's spaces in a ref, but go-git ends the name at the first of them. */
static bool starts_with_unicode_space(struct slice text)
{
    static const struct slice spaces =
        SLICE_INIT("\xc2\x85\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
                   "\u2009\u200a\u2028\u2029\u202f\u205f\u3000");
    uint8_t first = (uint8_t)text.data[0];
    return first >= 0xc0 &&
           slice_search(spaces, slice_take(text, first < 0xe0 ? 2 : 3)) < spaces.length;
}

/* As in git-check-ref-format(1). To a lax server, refs/heads/a/../main would be main. */
static bool is_ref(struct slice name)
{
    if (!slice_starts_with(name, SLICE("refs/")))
        return false;
    for (size_t i = 1; i < name.length; i++) {
        char previous = name.data[i - 1];
        char c = name.data[i];
        if ((uint8_t)c <= ' ' || slice_has(SLICE("~^:?*[\\\x7f"), c) ||
            (previous == '/' && (c == '/' || c == '.')) || (previous == '.' && c == '.') ||
            (previous == '@' && c == '{') || starts_with_unicode_space(slice_drop(name, i)))
            return false;
    }
    return !slice_ends_with(name, SLICE("/")) && !slice_ends_with(name, SLICE("."));
}

static enum git_step read_command(struct git_commands *reader, struct slice line,
                                  struct git_command *command)
{
    struct slice old;
    struct slice new;
    slice_cut(line, ' ', &old, &line);
    slice_cut(line, ' ', &new, &command->name);
    if (!is_id(old) || !is_id(new) || old.length != new.length || !is_ref(command->name))
        return GIT_BAD;
    /* git deletes a ref whatever it holds if both ids are zero. */
    command->kind = is_zero(new) ? GIT_DELETE : is_zero(old) ? GIT_CREATE : GIT_UPDATE;
    reader->count++;
    reader->needs_pack |= command->kind != GIT_DELETE;
    return GIT_LINE;
}

static void read_capabilities(struct git_commands *reader, struct slice rest)
{
    for (struct slice word; slice_next(&rest, ' ', &word);) {
        reader->wants_report |=
            slice_is(word, "report-status") || slice_is(word, "report-status-v2");
        reader->wants_side_band |= slice_is(word, "side-band-64k");
        reader->has_options |= slice_is(word, "push-options");
        reader->is_from_git |= slice_starts_with(word, SLICE("agent=git/"));
    }
}

/* The functions below give GIT_SHORT for a line that is good and holds no command. */

static enum git_step move_to(struct git_commands *reader, enum part part)
{
    reader->part = (int)part;
    return GIT_SHORT;
}

static enum git_step read_first(struct git_commands *reader, struct slice line,
                                struct git_command *command)
{
    if (slice_starts_with(line, SLICE("shallow ")))
        return is_id(slice_drop(line, strlen("shallow "))) ? GIT_SHORT : GIT_BAD;
    struct slice capabilities;
    slice_cut(line, '\0', &line, &capabilities);
    read_capabilities(reader, capabilities);
    if (slice_is(line, "push-cert"))
        return move_to(reader, PART_CERTIFICATE_HEAD);
    reader->part = PART_COMMANDS;
    return read_command(reader, line, command);
}

static enum git_step read_certificate(struct git_commands *reader, struct slice line,
                                      struct git_command *command)
{
    if (reader->part == PART_CERTIFICATE_COMMANDS)
        return slice_starts_with(line, SLICE("-----BEGIN ")) ? move_to(reader, PART_SIGNATURE)
                                                             : read_command(reader, line, command);
    /* A server may think that the commands start or end elsewhere, so nothing else looks like one.
     */
    if (slice_has(line, '\0') || count_hex_digits(line) >= SHA1_DIGITS)
        return GIT_BAD;
    if (slice_is(line, "push-cert-end"))
        return reader->part == PART_SIGNATURE ? move_to(reader, PART_AFTER_CERTIFICATE) : GIT_BAD;
    return reader->part == PART_CERTIFICATE_HEAD && line.length == 0
               ? move_to(reader, PART_CERTIFICATE_COMMANDS)
               : GIT_SHORT;
}

static enum git_step take_line(struct git_commands *reader, struct slice line,
                               struct git_command *command)
{
    bool is_ended = slice_ends_with(line, SLICE("\n"));
    line.length -= is_ended;
    if (slice_has(line, '\n'))
        return GIT_BAD;
    switch (reader->part) {
    case PART_SHALLOW:
        return read_first(reader, line, command);
    case PART_COMMANDS:
        return read_command(reader, line, command);
    case PART_AFTER_CERTIFICATE:
        return GIT_BAD;
    case PART_OPTIONS:
        *command = (struct git_command){GIT_OPTION, line};
        return GIT_LINE;
    default:
        /* git joins a certificate's pkt-lines before it looks for the ends of lines. */
        return is_ended ? read_certificate(reader, line, command) : GIT_BAD;
    }
}

static enum git_step take_flush(struct git_commands *reader)
{
    if (reader->part == PART_SHALLOW || reader->part == PART_OPTIONS)
        return move_to(reader, PART_PACK);
    bool may_end = reader->part == PART_COMMANDS || reader->part == PART_AFTER_CERTIFICATE;
    return may_end && reader->count ? move_to(reader, PART_AFTER_COMMANDS) : GIT_BAD;
}

enum git_step git_commands_next(struct git_commands *reader, struct slice body, bool is_whole,
                                struct git_command *command)
{
    for (;;) {
        struct slice rest = slice_drop(body, reader->offset);
        /* The bytes say whether options follow, so it does not matter how capabilities are read. */
        if (reader->part == PART_AFTER_COMMANDS || reader->part == PART_PACK) {
            if (rest.length < strlen("PACK") && !is_whole)
                return GIT_SHORT;
            if (rest.length == 0 || (reader->count && slice_starts_with(rest, SLICE("PACK"))))
                return GIT_END;
            if (reader->part == PART_PACK)
                return GIT_BAD;
            reader->part = PART_OPTIONS;
        }
        struct slice line;
        enum git_step step = git_read_line(&rest, &line);
        if (step == GIT_SHORT || step == GIT_BAD)
            return is_whole ? GIT_BAD : step;
        reader->offset = body.length - rest.length;
        step = step == GIT_END ? take_flush(reader) : take_line(reader, line, command);
        if (step != GIT_SHORT)
            return step;
    }
}

bool git_commands_end_push(const struct git_commands *reader, struct slice body)
{
    return !reader->needs_pack && reader->offset == body.length &&
           (reader->part == PART_PACK ||
            (reader->part == PART_AFTER_COMMANDS && !reader->has_options));
}
