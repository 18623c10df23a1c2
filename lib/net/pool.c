#include "lib/net/pool.h"

#include <stdlib.h>

#include "lib/base/memory.h"

/* It outlasts its connections' requests, so that taking one and putting it back needs no hash. */
struct pool_bucket {
    struct list connections;
    size_t users; /* members that have been on it */
    struct slice key;
    struct destination_key key_storage;
};

static struct pool_bucket *hold_bucket(struct pool *pool,
                                       const struct origin_connection *connection)
{
    const struct destination *destination = &connection->destination;
    bool multiplexes = connection->type->multiplexes;
    struct destination_key key;
    struct pool_bucket *bucket =
        table_get(&pool->buckets, destination_key(destination, multiplexes, &key));
    if (!bucket) {
        bucket = allocate(sizeof *bucket);
        bucket->key = destination_key(destination, multiplexes, &bucket->key_storage);
        table_put(&pool->buckets, bucket->key, bucket);
    }
    bucket->users++;
    return bucket;
}

static void release_bucket(struct pool *pool, struct pool_bucket *bucket)
{
    if (!bucket || --bucket->users > 0)
        return;
    table_remove(&pool->buckets, bucket->key);
    free(bucket);
}

static void retire_oldest(struct pool *pool)
{
    struct origin_connection *oldest =
        CONTAINER_OF(pool->by_age.first, struct origin_connection, by_age);
    pool_remove(oldest);
    oldest->type->retire(oldest);
}

void pool_join(struct pool *pool, struct origin_connection *connection)
{
    list_append(&pool->members, &connection->member);
}

void pool_leave(struct pool *pool, struct origin_connection *connection)
{
    pool_remove(connection);
    list_remove(&connection->member);
    release_bucket(pool, connection->bucket);
    connection->bucket = NULL;
}

void pool_add(struct pool *pool, struct origin_connection *connection)
{
    if (connection->in_bucket.list)
        return;
    if (pool->by_age.count >= pool->limit)
        retire_oldest(pool);
    if (!connection->bucket)
        connection->bucket = hold_bucket(pool, connection);
    list_append(&connection->bucket->connections, &connection->in_bucket);
    list_append(&pool->by_age, &connection->by_age);
}

void pool_remove(struct origin_connection *connection)
{
    list_remove(&connection->in_bucket);
    list_remove(&connection->by_age);
}

struct origin_connection *pool_find(const struct pool *pool, const struct destination *destination,
                                    bool multiplexes)
{
    struct destination_key key;
    struct pool_bucket *bucket =
        table_get(&pool->buckets, destination_key(destination, multiplexes, &key));
    struct link *last = bucket ? bucket->connections.last : NULL;
    return last ? CONTAINER_OF(last, struct origin_connection, in_bucket) : NULL;
}

void pool_clear(struct pool *pool)
{
    while (pool->members.first) {
        struct origin_connection *member =
            CONTAINER_OF(pool->members.first, struct origin_connection, member);
        pool_leave(pool, member);
        member->type->retire(member);
    }
    table_free(&pool->buckets);
}
