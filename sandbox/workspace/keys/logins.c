/* Reads the two formats in which a password is known by its position: .netrc and .pgpass. */
#include "sandbox/workspace/keys/finder.h"
#include "sandbox/workspace/keys/shapes.h"

#define SPACES " \t\r\n\f"

static struct slice next_netrc_word(struct slice *text)
{
    while (text->length && slice_has(SLICE(SPACES), text->data[0]))
        *text = slice_drop(*text, 1);
    bool is_quoted = slice_starts_with(*text, SLICE("\""));
    *text = slice_drop(*text, is_quoted);
    struct slice ends = is_quoted ? SLICE("\"") : SLICE(SPACES);
    size_t length = 0;
    while (length < text->length && !slice_has(ends, text->data[length]))
        length += text->data[length] == '\\' ? 2 : 1;
    struct slice word = slice_take(*text, length);
    *text = slice_drop(*text, length + is_quoted);
    return word;
}

bool find_in_netrc(struct finder *finder, struct slice text)
{
    struct slice machine = {0};
    while (text.length) {
        struct slice line = text;
        struct slice word = next_netrc_word(&text);
        if (slice_starts_with(word, SLICE("#"))) {
            line = slice_drop(line, (size_t)(word.data - line.data));
            text = slice_drop(line, find_any(line, "\r\n"));
            line.length -= text.length;
            /* An entry that is commented out still has its password. */
            size_t at = slice_search(line, SLICE("password "));
            find_in_comment(finder, slice_take(line, at));
            find_in_value(finder, (struct label){.name = SLICE("password"), .is_secret = true},
                          slice_trim(slice_drop(line, at + SLICE("password ").length)));
        } else if (slice_is(word, "default")) {
            machine = word;
        } else if (slice_is(word, "machine")) {
            machine = slice_take(next_netrc_word(&text), LABEL_NAME_LIMIT);
        } else if (is_listed(word, "login user port protocol password account")) {
            struct label label = {word, machine, .is_secret = is_listed(word, "password account")};
            find_in_value(finder, label, next_netrc_word(&text));
        } else if (word.length) {
            return false;
        }
    }
    return true;
}

/* The length of host:port:database:user: or 0. */
static size_t count_pgpass_fields(struct slice line)
{
    for (size_t i = 0, colons = 0; i < line.length; i += line.data[i] == '\\' ? 2 : 1) {
        if (line.data[i] == ':' && ++colons == 4)
            return i + 1;
    }
    return 0;
}

bool find_in_pgpass(struct finder *finder, struct slice text)
{
    while (text.length) {
        struct slice line = slice_take(text, find_any(text, "\r\n"));
        text = slice_drop(text, line.length + 1);
        size_t length = count_pgpass_fields(line);
        struct label label = {SLICE("PGPASSWORD"), slice_take(line, length), .is_secret = true};
        if (length > LABEL_NAME_LIMIT)
            return false;
        if (length)
            find_in_value(finder, label, slice_drop(line, length));
        else if (slice_starts_with(slice_trim(line), SLICE("#")))
            find_in_comment(finder, line);
        else if (slice_trim(line).length)
            return false;
    }
    return true;
}
