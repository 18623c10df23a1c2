#include "ipc/audit_ration.h"

enum {
    COST = 1000 / RATION_PER_SECOND, /* milliseconds in which a byte is earned */
};

static void move_to(struct file_share *share, uint64_t file)
{
    if (share->file != file)
        *share = (struct file_share){.file = file};
}

bool ration_take(struct ration *ration, struct file_share *all, uint64_t file, size_t size,
                 uint64_t now)
{
    move_to(&ration->share, file);
    move_to(all, file);
    uint64_t share = all->bytes < RATION_CROWDED ? RATION_FILE_SHARE : RATION_SMALL_SHARE;
    if ((file && ration->share.bytes + size > share) ||
        !token_bucket_take(&ration->bucket, size, RATION_BURST, COST, now))
        return false;
    ration->share.bytes += size;
    all->bytes += size;
    return true;
}
