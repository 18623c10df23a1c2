/*
 * Debian moves many programs' default settings to /etc, and some fail without them. A file's mode
 * does not tell whether it holds a credential. But one that still has the bytes of the
 * distribution's package cannot, since anyone can download those. dpkg records their digests.
 */
#include <fnmatch.h>

/* For the sake of one digest, EVP would have `run` load OpenSSL's providers. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/md5.h>

#include "lib/base/encoding.h"
#include "lib/base/reader.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"

#define PACKAGE_LIST "/var/lib/dpkg/status"

enum {
    LIST_LIMIT = 64 * 1024 * 1024,
    SIZE_LIMIT = 256 * 1024,
    COUNT_LIMIT = 256, /* each takes a descriptor, and time at every start */
    DEPTH_LIMIT = 5,
};

/* Left out to save time: these are read at boot, at login, or by the system's services. */
/* clang-format off */
static const char *const unused[] = {
    "X11", "xdg/autostart", "NetworkManager", "apache2", "apparmor*", "apport", "apt", "avahi",
    "brltty", "console-setup", "cron*", "cups*", "dbus-1", "default", "dhcp", "dpkg", "grub.d",
    "haproxy", "init*", "iproute2", "kernel", "logcheck", "logrotate*", "modprobe.d", "network",
    "nginx", "pam*", "ppp", "rsyslog*", "sane.d", "security", "skel", "speech-dispatcher", "sv",
    "sysctl*", "systemd", "udev", "ufw", "update-motd.d",
};
/* clang-format on */

/* `name` is what follows /etc/. */
static bool is_unused(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(unused); i++) {
        if (unused[i][0] == name[0] && fnmatch(unused[i], name, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* A company's own package may well ship a token. */
static bool is_from_distribution(struct slice maintainer)
{
    return slice_ends_with(maintainer, SLICE("@debian.org>")) ||
           slice_ends_with(maintainer, SLICE(".debian.org>")) ||
           slice_ends_with(maintainer, SLICE(".debian.net>")) ||
           slice_ends_with(maintainer, SLICE("@lists.ubuntu.com>"));
}

/* Adds "DEPTH PATH DIGEST", so that sorting puts those first that lie nearest the top. */
static void note_file(struct slice line, struct words *files)
{
    size_t depth = 0;
    for (size_t i = 0; i < line.length; i++)
        depth += line.data[i] == '/';
    SCOPED_STRING path = format_string("%.*s", SLICE_PRINT(slice_before(line, ' ')));
    if (depth <= DEPTH_LIMIT && !is_unused(path + strlen("/etc/")))
        words_add_format(files, "%zu %.*s", depth, SLICE_PRINT(line));
}

static void list_files(struct slice rest, struct words *files)
{
    bool is_public = false;
    bool is_in_list = false;
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        if (!line.length || slice_starts_with(line, SLICE("Maintainer: ")))
            is_public = is_from_distribution(line);
        if (!slice_starts_with(line, SLICE(" ")))
            is_in_list = slice_is(line, "Conffiles:");
        else if (is_public && is_in_list && slice_starts_with(line, SLICE(" /etc/")))
            note_file(slice_drop(line, 1), files);
    }
    words_sort(files);
}

static bool has_digest(struct slice contents, struct slice expected)
{
    MD5_CTX hash;
    uint8_t digest[MD5_DIGEST_LENGTH];
    if (!MD5_Init(&hash) || !MD5_Update(&hash, contents.data, contents.length) ||
        !MD5_Final(digest, &hash))
        return false;
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_bytes(digest, sizeof digest));
    return slice_equal(buffer_slice(&text), expected);
}

/* The sandbox gets the very bytes that were checked, and so misses any later edit. */
static bool read_stock(const char *path, struct slice digest, struct buffer *contents)
{
    struct stat status;
    struct error ignored;
    return lstat(path, &status) == 0 && (status.st_mode & S_IROTH) &&
           status.st_size <= SIZE_LIMIT &&
           file_read_regular(path, SIZE_LIMIT, contents, &ignored) &&
           has_digest(buffer_slice(contents), digest);
}

void view_read_stock_files(const struct view *view, struct buffer *stock)
{
    SCOPED(buffer_free) struct buffer list = {0};
    SCOPED(words_free) struct words files = {0};
    struct error ignored;
    if (file_read_regular(PACKAGE_LIST, LIST_LIMIT, &list, &ignored))
        list_files(buffer_slice(&list), &files);

    for (size_t i = 0, count = 0; i < files.count && count < COUNT_LIMIT; i++) {
        struct slice name;
        struct slice digest;
        slice_cut(slice_of(files.items[i] + 2), ' ', &name, &digest);
        SCOPED_STRING path = format_string("%.*s", SLICE_PRINT(name));
        SCOPED(buffer_free) struct buffer contents = {0};
        if (view_is_taken(view, path) || !read_stock(path, digest, &contents))
            continue;
        buffer_put_string(stock, name);
        buffer_put_string(stock, buffer_slice(&contents));
        count++;
    }
}

bool view_add_stock_files(struct view *view, struct slice stock, struct error *error)
{
    bool ok = true;
    for (struct reader reader = reader_of(stock); ok && reader.rest.length;) {
        struct slice name = reader_string(&reader);
        struct slice contents = reader_string(&reader);
        SCOPED_STRING path = format_string("%.*s", SLICE_PRINT(name));
        ok = view_is_taken(view, path) || view_add_text(view, ENTRY_FILE, path, contents, error);
    }
    return ok;
}
