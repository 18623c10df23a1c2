#include "policy/path.h"

#include "lib/base/encoding.h"
#include "lib/base/memory.h"

/* %2F within a segment. No path that is matched holds a control byte, so it cannot be forged. */
enum {
    DATA_SLASH = '\1'
};

int escape_value(struct slice text)
{
    if (text.length < 3 || text.data[0] != '%')
        return -1;
    int high = hex_digit_value(text.data[1]);
    int low = hex_digit_value(text.data[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

unsigned path_oddities(struct slice path)
{
    unsigned oddities = 0;
    for (size_t i = 0; i < path.length; i++) {
        int escaped = escape_value(slice_drop(path, i));
        if (escaped == '%')
            return READING_ALL;
        if (escaped == '/')
            oddities |= READING_SPLIT_ESCAPED_SLASH;
        else if (escaped == ';')
            oddities |= READING_DROP_DECODED_PARAMETERS;
        else if (path.data[i] == ';')
            oddities |= READING_DROP_PARAMETERS | READING_DROP_DECODED_PARAMETERS;
        else if (path.data[i] == '/' && i > 0 && path.data[i - 1] == '/')
            oddities |= READING_MERGE_SLASHES;
    }
    /* Each of the others can leave an empty segment behind. */
    return oddities ? oddities | READING_MERGE_SLASHES : 0;
}

bool path_is_plain(struct slice path)
{
    char previous = '\0';
    for (size_t i = 0; i < path.length; i++) {
        char c = path.data[i];
        if (c == '%' || c == ';' || c == '\\' || (uint8_t)c > 127 ||
            (previous == '/' && (c == '/' || c == '.')))
            return false;
        previous = c;
    }
    return true;
}

/* Each step below rewrites `length` bytes in place, and never makes them longer. */

static size_t drop_parameters(char *path, size_t length)
{
    size_t kept = 0;
    bool dropping = false;
    for (size_t i = 0; i < length; i++) {
        dropping = path[i] == ';' || (dropping && path[i] != '/');
        if (!dropping)
            path[kept++] = path[i];
    }
    return kept;
}

static size_t merge_slashes(char *path, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        if (path[i] != '/' || kept == 0 || path[kept - 1] != '/')
            path[kept++] = path[i];
    }
    return kept;
}

static const char *decode(char *path, size_t *length, unsigned reading, bool is_first)
{
    size_t kept = 0;
    for (size_t i = 0; i < *length; i++) {
        int byte = escape_value(slice_bytes(&path[i], *length - i));
        if (byte < 0) {
            /* Some servers read %u002e as a dot. After one round, a bare % is just data. */
            if (path[i] == '%' && is_first)
                return "the path has a % that starts no escape";
            path[kept++] = path[i];
            continue;
        }
        /* A NUL ends the path for some servers, and a newline ends it for a regular expression. */
        if (byte < ' ' || byte == 0x7f)
            return "the path has an escaped control character";
        bool is_data_slash = byte == '/' && !(reading & READING_SPLIT_ESCAPED_SLASH);
        path[kept++] = (char)(is_data_slash ? DATA_SLASH : byte);
        i += 2;
    }
    *length = kept;
    return NULL;
}

/* RFC 3629 section 10: a lax decoder finds a dot or a slash in these. */
static bool has_overlong_utf8(struct slice path)
{
    static const struct {
        uint8_t first;
        uint8_t least_second;
    } forms[] = {{0xe0, 0xa0}, {0xf0, 0x90}, {0xf8, 0x88}, {0xfc, 0x84}};

    for (size_t i = 0; i + 1 < path.length; i++) {
        uint8_t second = (uint8_t)path.data[i + 1];
        for (size_t j = 0; second >= 0x80 && j < COUNT_OF(forms); j++) {
            if ((uint8_t)path.data[i] == forms[j].first && second < forms[j].least_second)
                return true;
        }
    }
    return slice_has(path, '\xc0') || slice_has(path, '\xc1');
}

static const char *find_hazard(struct slice path)
{
    if (slice_has(path, '\\'))
        return "the path has a backslash";
    if (has_overlong_utf8(path))
        return "the path has overlong UTF-8";
    while (path.length) {
        struct slice segment = next_segment(&path);
        if (slice_is(segment, ".") || slice_is(segment, ".."))
            return "the path has a . or .. segment";
    }
    return NULL;
}

const char *path_read(struct slice path, unsigned reading, char *space, struct slice *result)
{
    size_t length = path.length;
    memcpy(space, path.data, length);
    if (reading & READING_DROP_PARAMETERS)
        length = drop_parameters(space, length);
    const char *hazard = decode(space, &length, reading, true);
    if (!hazard && reading & READING_DECODE_TWICE)
        hazard = decode(space, &length, reading, false);
    if (hazard)
        return hazard;
    if (reading & READING_DROP_DECODED_PARAMETERS)
        length = drop_parameters(space, length);
    if (reading & READING_MERGE_SLASHES)
        length = merge_slashes(space, length);
    *result = slice_bytes(space, length);
    return find_hazard(*result);
}

bool path_pattern_matches(const struct path_pattern *pattern, unsigned reading, struct slice path,
                          bool loose)
{
    return wildcards_match(pattern->readings[reading & pattern->oddities], path, loose);
}
