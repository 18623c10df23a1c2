#include "sandbox/workspace/keys/shapes.h"

#include "lib/base/memory.h"

enum {
    PLAIN_LIMIT = 256,
    WORD_LIMIT = 15,
    SHORT_WORD = 5,   /* up to here any spelling is a word: https, k8s, 512mb */
    NUMBER_LIMIT = 9, /* digits in a row */
    DIGIT_LIMIT = 12, /* in a whole value; fewer than a card number has */
    LABEL_LIMIT = 24, /* of letters and digits in a row in a host name */
    RANDOM_RUN = 16,
};

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

size_t count_alphanumeric(struct slice text, const char *also)
{
    size_t count = 0;
    while (count < text.length &&
           (ascii_is_alphanumeric(text.data[count]) || slice_has(slice_of(also), text.data[count])))
        count++;
    return count;
}

size_t find_any(struct slice text, const char *set)
{
    struct slice bytes = slice_of(set);
    size_t index = 0;
    while (index < text.length && !slice_has(bytes, text.data[index]))
        index++;
    return index;
}

bool is_listed(struct slice word, const char *list)
{
    for (struct slice rest = slice_of(list), item; slice_next(&rest, ' ', &item);) {
        if (slice_equal_fold(word, item))
            return true;
    }
    return false;
}

/* Moves the next run of letters out of `rest`. In camelCase, a capital starts a new one. */
static struct slice next_word(struct slice *rest)
{
    while (rest->length && !ascii_is_letter(rest->data[0]))
        *rest = slice_drop(*rest, 1);
    size_t length = 0;
    while (length < rest->length && ascii_is_letter(rest->data[length]) &&
           !(length && is_upper(rest->data[length]) && is_lower(rest->data[length - 1])))
        length++;
    struct slice word = slice_take(*rest, length);
    *rest = slice_drop(*rest, length);
    return word;
}

static bool says_secret(struct slice word)
{
    struct slice endings = SLICE("password passwd passphrase passcode pass pwd secret token key "
                                 "auth credential salt");
    if (word.length > 3 && ascii_lower(word.data[word.length - 1]) == 's' &&
        ascii_lower(word.data[word.length - 2]) != 's')
        word.length--;
    for (struct slice ending; slice_next(&endings, ' ', &ending);) {
        if (word.length >= ending.length &&
            slice_equal_fold(slice_drop(word, word.length - ending.length), ending))
            return true;
    }
    return is_listed(word, "pin pw psw pat psk sk otp totp cvv cvc jwt sig signature hmac seed "
                           "mnemonic pepper cookie bearer authorization cred private");
}

enum name_kind name_kind(struct slice name)
{
    if (slice_is(name, "GOOGLE_APPLICATION_CREDENTIALS"))
        return NAME_SETTING;
    bool is_secret = false;
    bool is_password = false;
    struct slice first = {0};
    struct slice last = {0};
    for (struct slice word; (word = next_word(&name)).length; last = word) {
        first = first.length ? first : word;
        is_secret = is_secret || says_secret(word);
        is_password = is_password || is_listed(word, "password passwd pass pwd pin secret token");
    }
    if ((is_listed(first, "max min") && is_listed(last, "tokens keys")) ||
        is_listed(last, "url uri port endpoint issuer audience file path dir ttl timeout expiry "
                        "expiration in seconds minutes days length size limit rounds algorithm "
                        "type method mode"))
        return NAME_SETTING;
    /* AUTH_USER is a user, but PASSWORD_USER may be that user's password. */
    if (!is_password && is_listed(last, "host hostname domain server region provider name "
                                        "username user email version"))
        return NAME_SETTING;
    return is_secret ? NAME_SECRET : NAME_NEUTRAL;
}

/* Of the ${NAME} or $NAME at the start; or 0. The latter needs capitals: $ecret is a password. */
static size_t reference_length(struct slice text)
{
    if (slice_starts_with(text, SLICE("${"))) {
        size_t length = count_alphanumeric(slice_drop(text, 2), "_");
        return slice_starts_with(slice_drop(text, 2 + length), SLICE("}")) ? length + 3 : 0;
    }
    if (text.length < 2 || text.data[0] != '$' || !is_upper(text.data[1]))
        return 0;
    struct slice name = slice_drop(text, 1);
    name = slice_take(name, count_alphanumeric(name, "_"));
    for (size_t i = 0; i < name.length; i++) {
        if (is_lower(name.data[i]))
            return 0;
    }
    return slice_has(name, '_') || is_listed(name, "home pwd path user host port") ? name.length + 1
                                                                                   : 0;
}

bool is_void(struct slice value)
{
    if (is_listed(value, "true false yes no on off null none"))
        return true;
    for (size_t length = 0; (length = reference_length(value));)
        value = slice_drop(value, length);
    return value.length == 0;
}

/* Whether a run of letters can be said aloud, which few generated ones can. */
static bool is_word(struct slice run)
{
    size_t vowels = 0;
    size_t consonants = 0; /* in a row */
    size_t humps = 0;
    for (size_t i = 0; i < run.length; i++) {
        bool is_vowel = slice_has(SLICE("aeiouy"), ascii_lower(run.data[i]));
        vowels += is_vowel;
        consonants = is_vowel ? 0 : consonants + 1;
        humps += i && is_upper(run.data[i]) && is_lower(run.data[i - 1]);
        if (consonants > SHORT_WORD)
            return false;
    }
    return run.length <= SHORT_WORD ||
           (run.length <= WORD_LIMIT && vowels * 6 >= run.length && humps * 5 <= run.length);
}

/* A name in lower case with a top-level domain, or an IPv4 address. A port may follow. */
static bool is_host(struct slice text)
{
    struct slice port;
    uint64_t number = 0;
    if (slice_cut(text, ':', &text, &port) && !slice_to_number(port, UINT16_MAX, &number))
        return false;
    size_t labels = 0;
    size_t octets = 0;
    struct slice label = {0};
    for (struct slice rest = text; rest.length && slice_next(&rest, '.', &label); labels++)
        octets += slice_to_number(label, UINT8_MAX, &number);
    for (size_t i = 0, run = 0; i < text.length; i++) {
        char c = text.data[i];
        run = c == '.' || c == '-' ? 0 : run + 1;
        if (run > LABEL_LIMIT || (run && !is_lower(c) && !ascii_is_digit(c)))
            return false;
    }
    return (labels == 4 && octets == 4) ||
           (labels > 1 && label.length > 1 && label.length <= sizeof "internal" - 1 &&
            find_any(label, "0123456789-") == label.length);
}

/* What a value has used of the little that each may have. */
struct tally {
    size_t digits;
    size_t mixed_runs; /* of letters and digits */
    size_t spaces;
};

static bool is_plain_run(struct slice run, struct tally *tally)
{
    size_t digits = 0;
    for (size_t i = 0; i < run.length; i++)
        digits += ascii_is_digit(run.data[i]);
    tally->digits += digits;
    if (digits == 0)
        return is_word(run);
    if (digits == run.length)
        return digits <= NUMBER_LIMIT;
    tally->mixed_runs++;
    return run.length <= SHORT_WORD ||
           is_listed(run, "sqlite3 mysql2 psycopg2 python3 oauth2 base64 sha256 sha512 utf8mb4 "
                          "argon2 argon2id central1");
}

static bool is_plain_item(struct slice text, struct tally *tally)
{
    if (is_host(text))
        return true;
    /* user:1234@host is a login. */
    if (slice_has(text, ':') && slice_has(text, '@'))
        return false;
    while (text.length) {
        size_t length = count_alphanumeric(text, "");
        if (length && !is_plain_run(slice_take(text, length), tally))
            return false;
        length = length ? length : reference_length(text);
        char c = text.data[0];
        /* So is user:word. */
        bool is_colon = c == ':' && (text.length == 1 || !ascii_is_letter(text.data[1]));
        if (!length && !is_colon && !slice_has(SLICE(" -_./@*~"), c))
            return false;
        tally->spaces += c == ' ';
        text = slice_drop(text, size_max(length, 1));
    }
    return true;
}

bool is_plain(struct slice value)
{
    struct tally tally = {0};
    if (value.length > PLAIN_LIMIT)
        return false;
    for (struct slice item; slice_next(&value, ',', &item);) {
        if (!is_plain_item(slice_trim(item), &tally))
            return false;
    }
    return tally.digits <= DIGIT_LIMIT && tally.mixed_runs <= 2 && tally.spaces <= 2;
}

bool has_random_run(struct slice text)
{
    while (text.length) {
        struct slice run = slice_take(text, count_alphanumeric(text, ""));
        size_t changes = 0;
        for (size_t i = 1; i < run.length; i++)
            changes += ascii_is_digit(run.data[i]) != ascii_is_digit(run.data[i - 1]) ||
                       (is_upper(run.data[i]) && is_lower(run.data[i - 1]));
        if (run.length >= RANDOM_RUN && changes * 4 > run.length)
            return true;
        text = slice_drop(text, run.length + 1);
    }
    return false;
}
