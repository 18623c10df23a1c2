#include "proxy/reset.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "lib/base/reader.h"

/* RFC 791 section 3.1. */
static bool skip_ipv4_header(struct reader *reader)
{
    uint8_t first = reader_u8(reader);
    size_t length = (size_t)(first & 0x0f) * 4;
    if (first >> 4 != IPVERSION || length < sizeof(struct ip))
        return false;
    (void)reader_bytes(reader, length - sizeof first);
    return true;
}

/* RFC 9293 sections 3.1 and 3.10.7.1. */
bool reset_parse(enum address_family family, struct slice packet, uint16_t *port)
{
    struct reader reader = reader_of(packet);
    if (family == ADDRESS_IPV4 && !skip_ipv4_header(&reader))
        return false;
    *port = reader_u16(&reader);
    (void)reader_u16(&reader); /* the client's port */
    uint32_t sequence = reader_u32(&reader);
    (void)reader_u32(&reader); /* the acknowledgment */
    (void)reader_u8(&reader);  /* the data offset */
    uint8_t flags = reader_u8(&reader);
    return !reader.failed && flags == (TH_RST | TH_ACK) && sequence == 0;
}
