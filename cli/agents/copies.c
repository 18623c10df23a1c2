/* Keeps the sandbox's copies of instructions and skills up to date. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/agents/transfer.h"
#include "sandbox/workspace/tree.h"

enum {
    DEPTH_LIMIT = 16,
};

/* A file's record is "DIGEST STAMP". The stamp spares reading a file that has not changed. */
static char *make_stamp(const struct stat *status)
{
    return format_string(" %ju-%jd.%ld", (uintmax_t)status->st_ino,
                         (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

/*
 * An empty file is as good as none: a mount point leaves one. The sandbox chooses how many files
 * there are to compare and how large they are, so past a limit they all count as its own.
 */
static bool is_replaceable(struct transfer *transfer, const char *inside, const char *wanted)
{
    SCOPED(buffer_free) struct buffer contents = {0};
    if (!transfer->compared_bytes_left)
        return !tree_type(transfer->home, inside);
    bool is_read = transfer_read(transfer, inside, &contents);
    transfer->compared_bytes_left -=
        size_min(transfer->compared_bytes_left, buffer_length(&contents));
    if (!is_read)
        return false;
    SCOPED_STRING digest = transfer_digest(buffer_slice(&contents));
    return !buffer_length(&contents) || slice_is(slice_of(wanted), digest) ||
           slice_is(slice_before(slice_of(transfer_recall(transfer, inside)), ' '), digest);
}

static void copy_file(struct transfer *transfer, int file, const struct stat *status,
                      const char *inside)
{
    SCOPED_STRING stamp = make_stamp(status);
    const char *record = transfer_recall(transfer, inside);
    if (record)
        transfer_record(transfer, inside, record);
    if (slice_ends_with(slice_of(record), slice_of(stamp)) && tree_type(transfer->home, inside))
        return;

    SCOPED(buffer_free) struct buffer contents = {0};
    struct error error;
    if (!descriptor_read_all(file, SETTINGS_FILE_LIMIT, &contents, &error)) {
        transfer_warn(transfer, "~%s is not copied to the sandbox: %s", inside, error.message);
        return;
    }
    SCOPED_STRING digest = transfer_digest(buffer_slice(&contents));
    if (!is_replaceable(transfer, inside, digest)) {
        transfer_warn(transfer, "the sandbox keeps its own ~%s; to get yours, remove %s%s", inside,
                      view_find_home(transfer->view)->source, inside);
    } else if (transfer_write(transfer, inside, buffer_slice(&contents))) {
        transfer_record(transfer, inside, PATH("%s%s", digest, stamp));
        SCOPED_DESCRIPTOR copy = status->st_mode & S_IXUSR
                                     ? path_open(transfer->home, inside, O_RDONLY | O_NONBLOCK)
                                     : -1;
        if (copy >= 0)
            (void)fchmod(copy, 0700);
    }
}

static bool take_room(struct transfer *transfer, size_t names, size_t size)
{
    if (names > transfer->names_left || size > transfer->bytes_left) {
        transfer_warn(transfer, "your agent's instructions and skills have over 10,000 files or "
                                "128 MiB; the rest is not copied to the sandbox");
        return false;
    }
    transfer->names_left -= names;
    transfer->bytes_left -= size;
    return true;
}

/* The folders that are being copied, innermost first. A link may lead back to one. */
struct ancestor {
    struct stat status;
    const struct ancestor *next;
};

/* NOLINTBEGIN(misc-no-recursion): DEPTH_LIMIT bounds the depth. */
static void copy(struct transfer *transfer, const char *path, const char *inside,
                 const struct ancestor *above)
{
    struct ancestor here = {.next = above};
    SCOPED_DESCRIPTOR file = host_file_open(transfer, path, &here.status);
    if (file < 0)
        return;
    if (S_ISREG(here.status.st_mode)) {
        if (take_room(transfer, 0, (size_t)here.status.st_size))
            copy_file(transfer, file, &here.status, inside);
        return;
    }
    for (size_t depth = 1; above; above = above->next, depth++) {
        if (depth == DEPTH_LIMIT || same_file(&above->status, &here.status))
            return;
    }
    SCOPED(words_free) struct words names = {0};
    if (!folder_list(fcntl(file, F_DUPFD_CLOEXEC, 0), "/", &names))
        return;
    words_sort(&names);
    for (size_t i = 0; i < names.count && take_room(transfer, 1, 0); i++) {
        /* Hidden names are a tool's own: credentials, caches, and the skills that Codex ships. */
        if (names.items[i][1] == '.')
            continue;
        SCOPED_STRING inner = format_string("%s%s", path, names.items[i]);
        SCOPED_STRING inner_inside = format_string("%s%s", inside, names.items[i]);
        copy(transfer, inner, inner_inside, &here);
    }
}
/* NOLINTEND(misc-no-recursion) */

void copies_update(struct transfer *transfer, const char *path, const char *inside)
{
    copy(transfer, path, inside, NULL);
}

void copies_remove_stale(struct transfer *transfer)
{
    size_t left = 2 * COPY_NAME_LIMIT;
    for (void *each = json_object_iter(transfer->before); each && left--;
         each = json_object_iter_next(transfer->before, each)) {
        const char *inside = json_object_iter_key(each);
        if (inside[0] != '/' || json_object_get(transfer->now, inside) ||
            !is_replaceable(transfer, inside, NULL))
            continue;
        SCOPED_DESCRIPTOR folder = tree_open_parent(transfer->home, inside);
        (void)unlinkat(folder, path_name(inside), 0);
    }
}
