#include "config/port_text.h"

static bool read_port(struct slice text, uint16_t *port)
{
    uint64_t number = 0;
    bool ok = slice_to_number(text, UINT16_MAX, &number) && number > 0;
    *port = (uint16_t)number;
    return ok;
}

bool port_parse(struct slice text, uint16_t *port, struct error *error)
{
    return read_port(text, port) || error_set(error, "a port is a number from 1 to 65535");
}

bool port_mapping_parse(struct slice text, struct port_mapping *mapping, struct error *error)
{
    struct slice first = slice_before(text, ':');
    struct slice second = first.length < text.length ? slice_drop(text, first.length + 1) : first;
    return (read_port(first, &mapping->host_port) && read_port(second, &mapping->port)) ||
           error_set(error, "write PORT or HOST_PORT:PORT, each from 1 to 65535; a port is "
                            "published on loopback only, so it takes no address");
}
