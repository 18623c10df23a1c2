#include "cli/log/moment.h"

#include <time.h>

static bool take_any(struct slice *rest, struct slice choices)
{
    if (!rest->length || !slice_has(choices, rest->data[0]))
        return false;
    *rest = slice_drop(*rest, 1);
    return true;
}

static bool take_number(struct slice *rest, size_t width, uint64_t maximum, int *number)
{
    uint64_t value = 0;
    if (rest->length < width || !slice_to_number(slice_take(*rest, width), maximum, &value))
        return false;
    *rest = slice_drop(*rest, width);
    *number = (int)value;
    return true;
}

static bool take_date(struct slice *rest, struct tm *parts)
{
    static const int lengths[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = 0;
    int month = 0;
    if (!take_number(rest, 4, 9999, &year) || !take_any(rest, SLICE("-")) ||
        !take_number(rest, 2, 12, &month) || !take_any(rest, SLICE("-")) ||
        !take_number(rest, 2, 31, &parts->tm_mday))
        return false;
    bool has_leap_day = month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    parts->tm_year = year - 1900;
    parts->tm_mon = month - 1;
    return parts->tm_mday >= 1 && parts->tm_mday <= lengths[month] + has_leap_day;
}

static bool take_clock(struct slice *rest, struct tm *parts, int *milliseconds)
{
    if (!take_number(rest, 2, 23, &parts->tm_hour) || !take_any(rest, SLICE(":")) ||
        !take_number(rest, 2, 59, &parts->tm_min))
        return false;
    if (!take_any(rest, SLICE(":")))
        return true;
    if (!take_number(rest, 2, 60, &parts->tm_sec))
        return false;
    if (!take_any(rest, SLICE(".")))
        return true;
    size_t before = rest->length;
    for (int weight = 100, digit = 0; take_number(rest, 1, 9, &digit); weight /= 10)
        *milliseconds += weight * digit;
    return rest->length < before;
}

/* RFC 3339 section 5.6. Gives the seconds by which the zone is ahead of UTC. */
static bool take_zone(struct slice *rest, int *ahead)
{
    int sign = slice_starts_with(*rest, SLICE("-")) ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    bool valid = take_any(rest, SLICE("Zz")) ||
                 (take_any(rest, SLICE("+-")) && take_number(rest, 2, 23, &hours) &&
                  take_any(rest, SLICE(":")) && take_number(rest, 2, 59, &minutes));
    *ahead = sign * (hours * 60 + minutes) * 60;
    return valid;
}

static int64_t local_moment(struct tm parts, int milliseconds)
{
    parts.tm_isdst = -1;
    return (int64_t)mktime(&parts) * 1000 + milliseconds;
}

bool moment_parse(struct slice text, int64_t *moment)
{
    struct tm parts = {0};
    int milliseconds = 0;
    int ahead = 0;
    if (!take_date(&text, &parts) ||
        (take_any(&text, SLICE("Tt ")) && !take_clock(&text, &parts, &milliseconds)))
        return false;
    if (!text.length) {
        *moment = local_moment(parts, milliseconds);
        return true;
    }
    if (!take_zone(&text, &ahead) || text.length)
        return false;
    *moment = ((int64_t)timegm(&parts) - ahead) * 1000 + milliseconds;
    return true;
}

static bool parse_time_of_day(struct slice text, int64_t now, int64_t *moment)
{
    time_t seconds = (time_t)(now / 1000);
    struct tm parts;
    int milliseconds = 0;
    if (!localtime_r(&seconds, &parts))
        return false;
    parts.tm_sec = 0;
    if (!take_clock(&text, &parts, &milliseconds) || text.length)
        return false;
    if (local_moment(parts, milliseconds) > now)
        parts.tm_mday--;
    *moment = local_moment(parts, milliseconds);
    return true;
}

static bool parse_time_ago(struct slice text, int64_t now, int64_t *moment)
{
    static const int64_t seconds[] = {604800, 86400, 3600, 60, 1};
    struct slice units = SLICE("wdhms");
    size_t next_unit = 0;
    *moment = now;
    do {
        size_t digits = 0;
        uint64_t count = 0;
        while (digits < text.length && ascii_is_digit(text.data[digits]))
            digits++;
        size_t unit = digits < text.length ? slice_find(units, text.data[digits]) : units.length;
        if (unit < next_unit || unit >= units.length ||
            !slice_to_number(slice_take(text, digits), UINT32_MAX, &count))
            return false;
        *moment -= (int64_t)count * seconds[unit] * 1000;
        next_unit = unit + 1;
        text = slice_drop(text, digits + 1);
    } while (text.length);
    return true;
}

bool moment_parse_relative(struct slice text, int64_t now, int64_t *moment)
{
    return moment_parse(text, moment) || parse_time_of_day(text, now, moment) ||
           parse_time_ago(text, now, moment);
}
