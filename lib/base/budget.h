/*
 * The memory that a process may fill with other people's bytes, and each tenant's part of it. Any
 * thread may use a budget and an account. A charge belongs to one thread.
 *
 * As a tenant's use grows it passes the levels below in order, so it is slowed down before anything
 * is refused. Each level is a fraction of the capacity, divided by the rule of lib/base/fair.h.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* In eighths of the capacity. */
enum budget_level {
    BUDGET_READ_AHEAD = 2, /* past this, no further transfer gets a wide window */
    BUDGET_BUFFER = 4,     /* past this, a source is paused as soon as any of its bytes wait */
    BUDGET_ADMIT = 7,      /* past this, new requests are refused */
    BUDGET_KEEP = 8,       /* past this, a connection or a request that still grows is ended */
};

struct budget {
    size_t capacity;
    bool is_shared; /* between tenants; if not, one account may have it all */
    atomic_size_t used;
};

struct budget_account {
    struct budget *budget;
    atomic_size_t used;
};

/* What one holder has of an account. {0} counts nothing, and always has room. */
struct charge {
    struct budget_account *account;
    size_t bytes;
};

/* Whether the charge's account would stay within that level with `more` bytes. */
bool charge_has_room(const struct charge *charge, size_t more, enum budget_level level);
/* Records what is held now. Set it to 0 before the holder goes. */
void charge_set(struct charge *charge, size_t bytes);
/* The same, but false, with nothing changed, if it would grow past that level. */
bool charge_try(struct charge *charge, size_t bytes, enum budget_level level);
/* Hands what is held to another account. */
void charge_move(struct charge *charge, struct budget_account *account);
