#include "broker/aws/authorization.h"

#include "broker/aws/signature.h"
#include "lib/base/encoding.h"
#include "lib/http/message.h"

enum {
    DIGEST_DIGITS = 64,
    SIGNED_HEADER_LIMIT = 256, /* each one costs a pass over the fields */
};

static bool is_lower_case(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_lower(text.data[i]) != text.data[i])
            return false;
    }
    return true;
}

bool aws_is_digest(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (hex_digit_value(text.data[i]) < 0)
            return false;
    }
    return text.length == DIGEST_DIGITS && is_lower_case(text);
}

static bool is_header_list(struct slice list)
{
    struct slice previous = {0};
    bool more = true;
    for (size_t count = 0; more; count++) {
        struct slice name;
        more = slice_cut(list, ';', &name, &list);
        if (count == SIGNED_HEADER_LIMIT || !slice_is_http_token(name) || !is_lower_case(name) ||
            aws_compare(previous, name) >= 0)
            return false;
        previous = name;
    }
    return true;
}

static bool read_credential(struct slice text, struct aws_authorization *authorization)
{
    slice_cut(text, '/', &authorization->access_key, &authorization->scope);
    slice_cut(authorization->scope, '/', &authorization->day, &text);
    slice_cut(text, '/', &authorization->region, &text);
    slice_cut(text, '/', &authorization->service, &text);
    return slice_is(text, "aws4_request");
}

/* Moves "NAME=VALUE," out of `rest`. */
static bool take_parameter(struct slice *rest, const char *name, struct slice *value)
{
    struct slice parameter;
    struct slice found;
    return slice_next(rest, ',', &parameter) &&
           slice_cut(slice_trim(parameter), '=', &found, value) && slice_is(found, name);
}

bool aws_authorization_parse(struct slice value, struct aws_authorization *authorization)
{
    struct slice algorithm;
    struct slice rest;
    struct slice credential;
    struct slice signature;
    return slice_cut(value, ' ', &algorithm, &rest) && slice_is(algorithm, AWS_ALGORITHM) &&
           take_parameter(&rest, "Credential", &credential) &&
           take_parameter(&rest, "SignedHeaders", &authorization->signed_headers) &&
           take_parameter(&rest, "Signature", &signature) && slice_ends_with(value, signature) &&
           rest.length == 0 && read_credential(credential, authorization) &&
           is_header_list(authorization->signed_headers) && aws_is_digest(signature);
}

static bool read_digits(struct slice text, size_t start, size_t count, uint64_t maximum,
                        uint64_t *number)
{
    return slice_to_number(slice_take(slice_drop(text, start), count), maximum, number);
}

static uint64_t days_in_month(uint64_t year, uint64_t month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + (uint64_t)(month == 2 && is_leap);
}

static uint64_t days_before_year(uint64_t year)
{
    uint64_t past = year - 1;
    return past * 365 + past / 4 - past / 100 + past / 400;
}

/* Not timegm(): it opens the time zone's file, and it takes the 31st of February. */
bool aws_timestamp_parse(struct slice text, int64_t *seconds)
{
    uint64_t year, month, day, hour, minute, second;
    if (text.length != 16 || text.data[8] != 'T' || text.data[15] != 'Z' ||
        !read_digits(text, 0, 4, 9999, &year) || !read_digits(text, 4, 2, 12, &month) ||
        !read_digits(text, 6, 2, 31, &day) || !read_digits(text, 9, 2, 23, &hour) ||
        !read_digits(text, 11, 2, 59, &minute) || !read_digits(text, 13, 2, 59, &second) ||
        year < 1970 || month == 0 || day == 0 || day > days_in_month(year, month))
        return false;

    uint64_t days = days_before_year(year) - days_before_year(1970) + day - 1;
    for (uint64_t earlier = 1; earlier < month; earlier++)
        days += days_in_month(year, earlier);
    *seconds = (int64_t)(((days * 24 + hour) * 60 + minute) * 60 + second);
    return true;
}
