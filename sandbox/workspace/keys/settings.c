/*
 * Reads names and values from dotenv, shell, INI, TOML, YAML and JSON. One loose reader serves them
 * all, as it needs only to tell names from values. What it does not understand is masked.
 */
#include "sandbox/workspace/keys/finder.h"
#include "sandbox/workspace/keys/shapes.h"

enum {
    DEPTH_LIMIT = 64,
};

/* A name that other values are under: in brackets, or in YAML by their indentation. */
struct parent {
    struct label label;
    size_t indent;
};

struct scanner {
    struct finder *finder;
    struct slice rest;
    struct slice section;
    struct parent parents[DEPTH_LIMIT];
    size_t depth;
    bool follows_stray_line;
};

static void skip(struct scanner *scanner, size_t count)
{
    scanner->rest = slice_drop(scanner->rest, count);
}

static bool starts_with_any(struct slice text, const char *set)
{
    return text.length && slice_has(slice_of(set), text.data[0]);
}

static size_t count_any(struct slice text, const char *set)
{
    size_t count = 0;
    while (starts_with_any(slice_drop(text, count), set))
        count++;
    return count;
}

static struct slice skip_blanks(struct slice text)
{
    return slice_drop(text, count_any(text, " \t"));
}

static struct slice first_line(struct slice text)
{
    return slice_take(text, find_any(text, "\r\n"));
}

static void read_comment(struct scanner *scanner)
{
    struct slice line = first_line(scanner->rest);
    find_in_comment(scanner->finder, line);
    skip(scanner, line.length);
}

/* If the text starts with a whole string, gives what is in its quotes and what follows them. */
static bool cut_string(struct slice text, struct slice *inside, struct slice *after)
{
    if (!starts_with_any(text, "\"'`"))
        return false;
    bool is_triple =
        slice_starts_with(text, SLICE("\"\"\"")) || slice_starts_with(text, SLICE("'''"));
    struct slice quote = slice_take(text, is_triple ? 3 : 1);
    text = slice_drop(text, quote.length);
    for (size_t i = 0; i < text.length; i += text.data[i] == '\\' && quote.data[0] == '"' ? 2 : 1) {
        if (slice_starts_with(slice_drop(text, i), quote)) {
            *inside = slice_take(text, i);
            *after = slice_drop(text, i + quote.length);
            return true;
        }
    }
    return false;
}

/* The label of a value that has no name of its own. */
static struct label inherit(const struct scanner *scanner)
{
    return scanner->depth ? scanner->parents[scanner->depth - 1].label
                          : (struct label){.scope = scanner->section};
}

static bool descend(struct scanner *scanner, struct label label, size_t indent)
{
    if (scanner->depth == DEPTH_LIMIT)
        return false;
    scanner->parents[scanner->depth++] = (struct parent){label, indent};
    return true;
}

/* The last line of a block of base64 reads as a name with an empty value. */
static bool is_padded_base64(const struct scanner *scanner, struct slice name, struct slice rest)
{
    size_t padding = count_any(rest, "=");
    bool is_last = padding == rest.length || starts_with_any(slice_drop(rest, padding), "\r\n,]}");
    if (!padding || !is_last || slice_has(name, '_'))
        return false;
    return padding > 1 || scanner->follows_stray_line || !is_plain(name);
}

/* Takes a name with the = or : after it, if the text starts with one. */
static bool take_name(struct scanner *scanner, struct label *label)
{
    struct slice text = slice_take(scanner->rest, LABEL_NAME_LIMIT);
    struct slice name;
    struct slice rest;
    bool is_quoted = cut_string(text, &name, &rest);
    if (!is_quoted) {
        /* npm has @scope:registry and //host/:_authToken, and Ruby has :symbols. */
        size_t mark = starts_with_any(text, "@/:");
        const char *also = mark && text.data[0] != ':' ? "_-./:" : "_-.";
        name = slice_take(text, mark + count_alphanumeric(slice_drop(text, mark), also));
        rest = slice_drop(text, name.length);
    }
    rest = skip_blanks(slice_drop(scanner->rest, text.length - rest.length));
    bool has_colon =
        starts_with_any(rest, ":") &&
        (is_quoted || rest.length == 1 || starts_with_any(slice_drop(rest, 1), " \t\r\n"));
    if (!has_colon && (!name.length || !starts_with_any(rest, "=")))
        return false;
    if (!is_quoted && is_padded_base64(scanner, name, rest))
        return false;
    scanner->rest = slice_drop(rest, 1);

    struct label parent = inherit(scanner);
    enum name_kind kind = name_kind(name);
    *label = (struct label){
        .name = name,
        .scope = parent.name.length ? parent.name : parent.scope,
        .is_secret = kind == NAME_SECRET || (parent.is_secret && kind != NAME_SETTING),
    };
    /* A name may hold a key too, and must then stay out of its value's placeholder. */
    size_t count = scanner->finder->count;
    struct slice bound = bindings_find_value(&scanner->finder->bindings, name);
    if (starts_with_url(name))
        find_in_urls(scanner->finder, (struct label){0}, name);
    else if (bound.length || has_random_run(name) || first_line(name).length < name.length)
        finder_add(scanner->finder, (struct label){0}, name, bound);
    if (scanner->finder->count > count)
        *label = (struct label){.scope = name, .is_secret = label->is_secret};
    return true;
}

static void read_unquoted(struct scanner *scanner, struct label label, size_t length)
{
    enum key_format format = scanner->finder->format;
    label.needs_quotes = format == FORMAT_JSON || format == FORMAT_TOML;
    find_in_value(scanner->finder, label, slice_trim(slice_take(scanner->rest, length)));
    skip(scanner, length);
}

/* From an opening bracket to the one that closes it: all of JSON, and a value in TOML or YAML. */
static bool read_brackets(struct scanner *scanner, struct label label)
{
    size_t outer = scanner->depth;
    do {
        struct slice text = scanner->rest;
        struct slice inside;
        if (starts_with_any(text, "[{")) {
            if (!descend(scanner, label, 0))
                return false;
            skip(scanner, 1);
        } else if (starts_with_any(text, "]},")) {
            scanner->depth -= text.data[0] != ',';
            label = inherit(scanner);
            skip(scanner, 1);
        } else if (starts_with_any(text, "#") || slice_starts_with(text, SLICE("//"))) {
            read_comment(scanner);
        } else if (take_name(scanner, &label)) {
            /* Its value is next. */
        } else if (cut_string(text, &inside, &scanner->rest)) {
            find_in_value(scanner->finder, label, inside);
        } else if (text.length == 0 || starts_with_any(text, "\"'`")) {
            return false;
        } else {
            read_unquoted(scanner, label, find_any(text, ",]}\r\n"));
        }
        if (scanner->depth > outer)
            skip(scanner, count_any(scanner->rest, " \t\r\n"));
    } while (scanner->depth > outer);
    return true;
}

/* YAML's | and >: the value is all of the following lines that are indented further. */
static void read_block(struct scanner *scanner, struct label label, size_t indent)
{
    skip(scanner, count_any(scanner->rest, "|>+-0123456789"));
    read_comment(scanner);
    struct slice block = slice_drop(scanner->rest, count_any(scanner->rest, " \t\r\n"));
    size_t length = 0;
    for (struct slice rest = scanner->rest; rest.length;) {
        rest = slice_drop(rest, count_any(rest, "\r\n"));
        struct slice line = first_line(rest);
        rest = slice_drop(rest, line.length);
        if (slice_trim(line).length == 0)
            continue;
        if (count_any(line, " \t") <= indent)
            break;
        length = block.length - rest.length;
        scanner->rest = rest;
    }
    find_in_value(scanner->finder, label, slice_take(block, length));
}

/* Up to a comment or the end of the line. A backslash there continues it. */
static size_t unquoted_length(struct slice text)
{
    size_t i = 0;
    for (; i < text.length && text.data[i] != '\r' && text.data[i] != '\n'; i++) {
        if (text.data[i] == '#' && i > 0 && starts_with_any(slice_drop(text, i - 1), " \t"))
            break;
        if (text.data[i] == '\\')
            i += slice_starts_with(slice_drop(text, i + 1), SLICE("\r\n")) ? 2 : 1;
    }
    return size_min(i, text.length);
}

static bool ends_value(struct slice after)
{
    after = skip_blanks(slice_drop(after, starts_with_any(after, ",;")));
    return after.length == 0 || starts_with_any(after, "#\r\n") ||
           slice_starts_with(after, SLICE("// "));
}

static bool read_value(struct scanner *scanner, struct label label, size_t indent)
{
    enum key_format format = scanner->finder->format;
    bool follows_blank = starts_with_any(scanner->rest, " \t");
    struct slice text = scanner->rest = skip_blanks(scanner->rest);
    struct slice inside;
    struct slice after;

    if (!text.length || starts_with_any(text, "\r\n") || (follows_blank && text.data[0] == '#'))
        return descend(scanner, label, indent);
    if (format == FORMAT_YAML && text.data[0] == '&' && is_plain(slice_drop(first_line(text), 1)) &&
        !slice_has(first_line(text), ' '))
        return descend(scanner, label, indent); /* an anchor */
    if (slice_starts_with(text, SLICE("<<")) && !slice_has(first_line(text), '>'))
        return false; /* a here-document */
    if (format != FORMAT_LINES && starts_with_any(text, "[{"))
        return read_brackets(scanner, label);
    if (format == FORMAT_YAML && starts_with_any(text, "|>")) {
        read_block(scanner, label, indent);
    } else if (!cut_string(text, &inside, &after)) {
        read_unquoted(scanner, label, unquoted_length(text));
    } else if (ends_value(after)) {
        find_in_value(scanner->finder, label, inside);
        scanner->rest = after;
    } else {
        read_unquoted(scanner, label, text.length - after.length + first_line(after).length);
    }
    /* In YAML a value may go on in the next line, or be a tag for what follows. */
    return format != FORMAT_YAML || descend(scanner, label, indent);
}

/* A line that is no assignment and no comment. */
static void read_stray_line(struct scanner *scanner)
{
    struct slice line = slice_trim(first_line(scanner->rest));
    struct slice command = slice_take(line, find_any(line, " \t"));
    struct label label = inherit(scanner);
    bool is_section = starts_with_any(line, "[") && slice_ends_with(line, SLICE("]")) &&
                      line.length <= LABEL_NAME_LIMIT && scanner->finder->format != FORMAT_YAML;
    if (is_section)
        scanner->section = line;
    if (is_section || count_any(line, "-.{}[](),") == line.length ||
        slice_starts_with(line, SLICE("//")) || slice_ends_with(line, SLICE(" {")) ||
        is_listed(command, "export unset set source . if then else elif fi eval use layout dotenv "
                           "dotenv_if_exists source_up source_env source_env_if_exists PATH_add "
                           "watch_file strict_env <<:")) {
        read_comment(scanner);
        return;
    }
    label.is_secret = label.is_secret || (!scanner->depth && !starts_with_url(line));
    size_t count = scanner->finder->count;
    find_in_value(scanner->finder, label, line);
    scanner->follows_stray_line = scanner->finder->count > count;
    skip(scanner, line.length);
}

static bool read_line(struct scanner *scanner)
{
    enum key_format format = scanner->finder->format;
    size_t indent = count_any(scanner->rest, " \t\f");
    skip(scanner, indent);
    if (!scanner->rest.length || starts_with_any(scanner->rest, "#;\r\n"))
        return true;

    size_t item_indent = indent;
    bool is_item = false;
    while (format == FORMAT_YAML && slice_starts_with(scanner->rest, SLICE("- "))) {
        size_t length = 1 + count_any(slice_drop(scanner->rest, 1), " ");
        is_item = true;
        indent += length;
        skip(scanner, length);
    }
    while (scanner->depth && scanner->parents[scanner->depth - 1].indent >= indent)
        scanner->depth--;
    if (format == FORMAT_LINES && (slice_starts_with(scanner->rest, SLICE("export ")) ||
                                   slice_starts_with(scanner->rest, SLICE("export\t")))) {
        struct slice line = scanner->rest;
        scanner->rest = skip_blanks(slice_drop(line, SLICE("export").length));
        if (!slice_has(first_line(line), '='))
            scanner->rest = line;
    }

    struct label label = inherit(scanner);
    bool is_named = take_name(scanner, &label);
    scanner->follows_stray_line = false;
    if (is_named || is_item)
        return read_value(scanner, label, is_named ? indent : item_indent);
    if (format == FORMAT_YAML && starts_with_any(scanner->rest, "[{"))
        return read_brackets(scanner, label);
    read_stray_line(scanner);
    return true;
}

static bool read_json(struct scanner *scanner)
{
    skip(scanner, count_any(scanner->rest, " \t\r\n"));
    if (starts_with_any(scanner->rest, "[{") && !read_brackets(scanner, (struct label){0}))
        return false;
    return count_any(scanner->rest, " \t\r\n") == scanner->rest.length;
}

bool find_in_settings(struct finder *finder, struct slice text)
{
    struct scanner scanner = {.finder = finder, .rest = text};
    if (finder->format == FORMAT_JSON)
        return read_json(&scanner);
    while (scanner.rest.length) {
        if (!read_line(&scanner))
            return false;
        read_comment(&scanner);
        skip(&scanner, count_any(scanner.rest, "\r\n"));
    }
    return true;
}
