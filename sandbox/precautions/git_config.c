#include "sandbox/precautions/git_config.h"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static char take_byte(struct slice *rest)
{
    if (rest->length == 0)
        return '\n';
    char c = rest->data[0];
    *rest = slice_drop(*rest, 1);
    return c;
}

static struct slice take_word(struct slice *rest)
{
    size_t length = 0;
    while (length < rest->length &&
           (ascii_is_letter(rest->data[length]) || ascii_is_digit(rest->data[length]) ||
            rest->data[length] == '-'))
        length++;
    struct slice word = slice_take(*rest, length);
    *rest = slice_drop(*rest, length);
    return word;
}

static void skip_to_line_end(struct slice *rest)
{
    *rest = slice_drop(*rest, slice_find(*rest, '\n'));
}

static void read_header(struct git_config *config)
{
    config->section = take_word(&config->rest);
    struct slice start = config->rest;
    bool quoted = false;
    for (char c; (c = take_byte(&config->rest)) != '\n' && (quoted || c != ']');) {
        if (c == '\\')
            take_byte(&config->rest);
        quoted ^= c == '"';
    }
    config->subsection = slice_take(start, start.length - config->rest.length);
}

static void read_escape(struct git_config *config)
{
    char c = take_byte(&config->rest);
    if (c == '\r')
        c = take_byte(&config->rest);
    if (c != '\n')
        buffer_put_u8(&config->value, (uint8_t)(c == 'n' ? '\n' : c == 't' ? '\t' : c));
}

static void read_value(struct git_config *config)
{
    bool quoted = false;
    size_t kept = 0; /* the length without trailing blanks */
    for (char c; (c = take_byte(&config->rest)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_to_line_end(&config->rest);
        } else if (!quoted && is_blank(c)) {
            if (kept)
                buffer_put_u8(&config->value, ' ');
        } else {
            if (c == '"')
                quoted = !quoted;
            else if (c == '\\')
                read_escape(config);
            else
                buffer_put_u8(&config->value, (uint8_t)c);
            kept = buffer_length(&config->value);
        }
    }
    buffer_truncate(&config->value, kept);
}

bool git_config_next(struct git_config *config)
{
    buffer_clear(&config->value);
    while (config->rest.length) {
        config->name = take_word(&config->rest);
        char c = take_byte(&config->rest);
        while (is_blank(c) && config->name.length)
            c = take_byte(&config->rest);
        if (c == '=') {
            read_value(config);
            return true;
        }
        if (c == '[')
            read_header(config);
        else if (c == '#' || c == ';')
            skip_to_line_end(&config->rest);
    }
    return false;
}
