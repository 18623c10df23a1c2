/*
 * Debian moves many programs' default settings to /etc, and some fail without them. A file's mode
 * does not tell whether it holds a credential. But one that still has the bytes of the
 * distribution's package cannot, since anyone can download those. dpkg records their digests.
 */
#include <fnmatch.h>
#include <openssl/evp.h>

#include "lib/base/encoding.h"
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
static const char unused[] =
    "/etc/@(X11|xdg/"
    "autostart|NetworkManager|apache2|apparmor*|apport|apt|avahi|brltty|console-setup|"
    "cron*|cups*|dbus-1|default|dhcp|dpkg|grub.d|haproxy|init*|iproute2|kernel|logcheck|logrotate*|"
    "modprobe.d|network|nginx|pam*|ppp|rsyslog*|sane.d|security|skel|speech-dispatcher|sv|sysctl*|"
    "systemd|udev|ufw|update-motd.d)?(/*)";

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
    if (depth <= DEPTH_LIMIT && fnmatch(unused, path, FNM_EXTMATCH) != 0)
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
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (!EVP_Digest(contents.data, contents.length, digest, &length, EVP_md5(), NULL))
        return false;
    SCOPED(buffer_free) struct buffer text = {0};
    encode_hex(&text, slice_bytes(digest, length));
    return slice_equal(buffer_slice(&text), expected);
}

/* The sandbox gets the very bytes that were checked, and so misses any later edit. */
static bool read_stock(const char *path, struct slice digest, struct buffer *contents)
{
    struct stat status;
    struct error ignored;
    return lstat(path, &status) == 0 && (status.st_mode & S_IROTH) &&
           file_read_regular(path, SIZE_LIMIT, contents, &ignored) &&
           has_digest(buffer_slice(contents), digest);
}

bool view_add_stock_files(struct view *view, struct error *error)
{
    SCOPED(buffer_free) struct buffer list = {0};
    SCOPED(words_free) struct words files = {0};
    struct error ignored;
    if (file_read_regular(PACKAGE_LIST, LIST_LIMIT, &list, &ignored))
        list_files(buffer_slice(&list), &files);

    size_t limit = view->count + COUNT_LIMIT;
    bool ok = true;
    for (size_t i = 0; ok && i < files.count && view->count < limit; i++) {
        struct slice name;
        struct slice digest;
        slice_cut(slice_of(files.items[i] + 2), ' ', &name, &digest);
        SCOPED_STRING path = format_string("%.*s", SLICE_PRINT(name));
        SCOPED(buffer_free) struct buffer contents = {0};
        if (!view_is_taken(view, path) && read_stock(path, digest, &contents))
            ok = view_add_text(view, ENTRY_FILE, path, buffer_slice(&contents), error);
    }
    return ok;
}
