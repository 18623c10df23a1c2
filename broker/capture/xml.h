/*
 * Reads the plain XML that AWS answers with, where it lies: elements, attributes and text. A
 * document with anything else, such as a DOCTYPE, a comment, CDATA or an element with a prefix, is
 * not taken, so no element can hide from it. Text is not decoded. No I/O.
 */
#pragma once

#include "lib/base/slice.h"

/* The root element with its tags. Empty if the text is not such a document. */
struct slice xml_check(struct slice text);

struct xml_element {
    struct slice name;
    struct slice content; /* between its tags */
};

/* Moves the next element out of `rest`, which starts as a checked root or an element's content. */
bool xml_next(struct slice *rest, struct xml_element *element);
