#include "lib/net/pool.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct key {
    size_t length;
    char bytes[3 + HOST_LIMIT];
};

struct pool_shelf {
    struct list connections;
    struct key key;
};

static struct slice make_key(const struct destination *destination, bool multiplexes,
                             struct key *key)
{
    key->bytes[0] = (char)(2 * destination->scheme + multiplexes);
    key->bytes[1] = (char)(destination->port >> 8);
    key->bytes[2] = (char)destination->port;
    memcpy(key->bytes + 3, destination->host, destination->host_length);
    key->length = 3 + (size_t)destination->host_length;
    return slice_bytes(key->bytes, key->length);
}

static void retire_oldest(struct pool *pool)
{
    struct origin_connection *oldest =
        CONTAINER_OF(pool->by_age.first, struct origin_connection, by_age);
    pool_remove(pool, oldest);
    oldest->type->retire(oldest);
}

void pool_join(struct pool *pool, struct origin_connection *connection)
{
    list_append(&pool->members, &connection->member);
}

void pool_leave(struct pool *pool, struct origin_connection *connection)
{
    pool_remove(pool, connection);
    list_remove(&connection->member);
}

void pool_add(struct pool *pool, struct origin_connection *connection)
{
    if (pool->by_age.count >= pool->limit)
        retire_oldest(pool);

    struct key key;
    struct pool_shelf *shelf = table_get(
        &pool->shelves, make_key(&connection->destination, connection->type->multiplexes, &key));
    if (!shelf) {
        shelf = allocate(sizeof *shelf);
        table_put(&pool->shelves,
                  make_key(&connection->destination, connection->type->multiplexes, &shelf->key),
                  shelf);
    }
    connection->shelf = shelf;
    list_append(&shelf->connections, &connection->on_shelf);
    list_append(&pool->by_age, &connection->by_age);
}

void pool_remove(struct pool *pool, struct origin_connection *connection)
{
    struct pool_shelf *shelf = connection->shelf;
    if (!shelf)
        return;
    connection->shelf = NULL;
    list_remove(&connection->on_shelf);
    list_remove(&connection->by_age);
    if (shelf->connections.count == 0) {
        table_remove(&pool->shelves, slice_bytes(shelf->key.bytes, shelf->key.length));
        free(shelf);
    }
}

struct origin_connection *pool_find(const struct pool *pool, const struct destination *destination,
                                    bool multiplexes)
{
    struct key key;
    struct pool_shelf *shelf = table_get(&pool->shelves, make_key(destination, multiplexes, &key));
    return shelf ? CONTAINER_OF(shelf->connections.last, struct origin_connection, on_shelf) : NULL;
}

void pool_clear(struct pool *pool)
{
    while (pool->members.first) {
        struct origin_connection *member =
            CONTAINER_OF(pool->members.first, struct origin_connection, member);
        pool_leave(pool, member);
        member->type->retire(member);
    }
    table_free(&pool->shelves);
}
