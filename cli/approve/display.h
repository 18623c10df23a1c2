/*
 * Lays a request out for the operator; no I/O. Each row that holds text from outside starts with a
 * gutter and ends before the terminal would wrap it, so that text cannot pass for ours.
 */
#pragma once

#include "supervisor/control/request.h"

struct display {
    size_t columns;
    size_t rows;
    bool has_colour;
    bool has_utf8;
};

enum display_style {
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_WARNING,
};

/* Unless `in_full`, long parts are cut, each with a note. True if anything was left out. */
bool display_request(const struct display *display, const struct held_request *held, bool in_full,
                     struct buffer *output);
/* Only the method and the URL. */
void display_reminder(const struct display *display, const struct held_request *held,
                      struct buffer *output);

/* For our own words. */
void display_styled(const struct display *display, enum display_style style, const char *text,
                    struct buffer *output);

/* Each byte that is not printable ASCII becomes \xNN. */
void display_ascii(struct buffer *output, struct slice text);
/* "METHOD URL", in ASCII. */
void display_request_line(struct buffer *output, const struct approval_request *request);
/* Such as "1m05s". */
void display_duration(struct buffer *output, uint64_t milliseconds);
