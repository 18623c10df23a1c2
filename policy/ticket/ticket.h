/*
 * A ticket: the issuer's signed word that a holder may use a policy until some time. No I/O.
 *
 * Version 1 is TICKET_PREFIX and then, in base64url with no padding (RFC 4648 section 5):
 *
 *     8  id, random
 *     6  time of issue, in milliseconds since 1970, big-endian
 *     6  time of expiry
 *     1  length of the policy's name, and then the name
 *     1  length of the holder's name, and then the name
 *    64  Ed25519 signature of "keyhole ticket 1", a NUL, and all of the above
 *
 * A ticket has one spelling. Whoever has its text can use it, so that is never logged or quoted.
 */
#pragma once

#include "policy/ticket/key.h"

#define TICKET_PREFIX "kht1_"
#define TICKET_TEXT_LIMIT 255 /* a SOCKS5 password: RFC 1929 section 2 */
#define TICKET_NAME_LIMIT 63
#define TICKET_NAMES_LIMIT 101 /* of the two together: what the text has room for */
#define TICKET_ID_LENGTH 16    /* hex digits */
#define TICKET_LAST_TIME UINT64_C(253402300799999) /* the end of the year 9999 */

struct ticket {
    char id[TICKET_ID_LENGTH + 1]; /* in lower-case hex. Not a secret */
    uint64_t issued;
    uint64_t expires; /* the first moment at which it is not valid */
    char policy[TICKET_NAME_LIMIT + 1];
    char holder[TICKET_NAME_LIMIT + 1];
};

/* A letter or digit, and then those and - _ . @ + / up to the limit. */
bool ticket_name_is_valid(struct slice name);
bool ticket_id_is_valid(struct slice id);
void ticket_choose_id(struct ticket *ticket);
/* The index at which a ticket of any version seems to start, or the text's length. */
size_t ticket_search(struct slice text);
/* What comes before a ticket. A name may happen to have the prefix, but is shorter than any. */
struct slice ticket_cut_off(struct slice text);

/* Adds its text. Its fields must be valid. */
void ticket_sign(const struct ticket *ticket, const struct ticket_secret_key *key,
                 struct buffer *text);
/* What the text says, which anybody may have written. */
MUST_CHECK bool ticket_parse(struct slice text, struct ticket *ticket);
MUST_CHECK bool ticket_is_signed_by(struct slice text, const struct ticket_key *key);
