/* A doubly linked list whose links live in its members. {0} is an empty list, or a free link. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/error.h"

struct link {
    struct link *previous;
    struct link *next;
    struct list *list; /* null while in none */
};

struct list {
    struct link *first;
    struct link *last;
    size_t count;
};

/* The body may remove the current link, and no other. */
#define LIST_EACH(name, list)                                                                      \
    for (struct link * (name) = (list)->first, *next_ = NULL;                                      \
         (name) && (next_ = (name)->next, true); (name) = next_)

static inline void list_append(struct list *list, struct link *link)
{
    REQUIRE(!link->list);
    *link = (struct link){list->last, NULL, list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){0};
}

/* Removes the first link and returns it; null if there is none. */
static inline struct link *list_shift(struct list *list)
{
    struct link *link = list->first;
    if (!link)
        return NULL;
    list->first = link->next;
    *(link->next ? &link->next->previous : &list->last) = NULL;
    list->count--;
    *link = (struct link){0};
    return link;
}
