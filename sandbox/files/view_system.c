/* The part of the view that makes it a working system: programs, libraries and /etc. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "sandbox/files/client_files.h"
#include "sandbox/files/libraries.h"
#include "sandbox/files/path.h"
#include "sandbox/files/view.h"
#include "sandbox/network/gateway.h"
#include "sandbox/runner/shim.h"

/*
 * Patterns for glob(3). Of /etc only what programs need in order to run: its other files may hold
 * credentials, as npmrc, pip.conf and gitconfig often do.
 */
static const char *const system_paths[] = {
    "/usr",
    "/{bin,sbin,lib,lib32,lib64,libx32}",
    "/etc/{passwd,group,services,protocols,networks,gai.conf,host.conf}",
    "/etc/{ld.so.cache,ld.so.conf,ld.so.conf.d,alternatives}",
    "/etc/{os-release,debian_version,localtime,timezone,locale.alias,mime.types,magic}",
    "/etc/{profile,bash.bashrc,inputrc,shells,terminfo,fonts,manpath.config}",
    "/etc/{python3*,perl,vim,java-*/*.{cfg,properties},java-*/security}",
    "/etc/apt/{trusted.gpg,trusted.gpg.d,keyrings}",
    "/etc/maven/{m2.conf,logging}",
    "/etc/ssl/{certs,cert.pem,openssl.cnf}",
    "/etc/{pki/tls/certs,pki/tls/cert.pem,pki/ca-trust,ca-certificates,crypto-policies}",
    /* Packages make these as they are installed, so view_add_stock_files() cannot know them. */
    "/etc/{texmf,papersize,fpc*.cfg,xml/catalog,R/{Makeconf,Renviron,ldpaths}}",
    "/sys/devices/system/cpu",
};

/* Where distributions keep their roots, for clients that read no variable. */
static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
};

static void add_link(struct view *view, const char *target, const char *destination)
{
    view_add(view, ENTRY_LINK, target)->source = copy_string(destination);
}

/* A copy starts sooner than a mount, and needs a descriptor that can be read. */
static bool reopen_for_copying(struct view_entry *entry, struct error *error)
{
    int readable = open(descriptor_path(entry->descriptor).text, O_RDONLY | O_CLOEXEC);
    if (readable < 0)
        return error_system(error, "%s", entry->source);
    descriptor_close(&entry->descriptor);
    entry->descriptor = readable;
    entry->kind = ENTRY_FILE;
    return true;
}

/* Root's uid could read a private file, or one in a private folder, even without capabilities. */
static bool is_public(const char *path)
{
    SCOPED(words_free) struct words steps = {0};
    struct error ignored;
    bool ok = path_trace(path, &steps, &ignored);
    for (size_t i = 0; ok && i < steps.count; i++) {
        struct stat status;
        ok = lstat(steps.items[i], &status) == 0 && (status.st_mode & S_IROTH) &&
             (!S_ISDIR(status.st_mode) || (status.st_mode & S_IXOTH));
    }
    return ok;
}

static bool add_system_path(struct view *view, const char *path, struct error *error)
{
    if (!is_public(path))
        return true;

    /* A link stays one where it can: programs read the time zone's name from /etc/localtime. */
    SCOPED_STRING canonical = realpath(path, NULL);
    if (canonical && strcmp(canonical, path) != 0 && path_is_within(canonical, "/usr")) {
        add_link(view, path, canonical);
        return true;
    }

    struct view_entry *entry =
        view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_SYSTEM, path, path, error);
    if (!entry)
        return false;
    return S_ISREG(entry->status.st_mode) ? reopen_for_copying(entry, error)
                                          : view_keep_public(view, error);
}

static bool add_system_paths(struct view *view, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(system_paths); i++) {
        SCOPED(globfree) glob_t matches = {0};
        view_glob("", system_paths[i] + 1, &matches);
        for (size_t j = 0; ok && j < matches.gl_pathc; j++)
            ok = add_system_path(view, matches.gl_pathv[j], error);
    }
    return ok;
}

static bool add_name_service(struct view *view, struct error *error)
{
    struct utsname system;
    REQUIRE(uname(&system) == 0);
    char address[ADDRESS_TEXT_SIZE];
    struct slice gateway = address_format(&gateway_address, address);

    SCOPED_STRING resolver = format_string("nameserver %.*s\n", SLICE_PRINT(gateway));
    SCOPED_STRING hosts =
        format_string("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", system.nodename);
    return view_add_text(view, ENTRY_FILE, "/etc/resolv.conf", slice_of(resolver), error) &&
           view_add_text(view, ENTRY_FILE, "/etc/hosts", slice_of(hosts), error) &&
           view_add_text(view, ENTRY_FILE, "/etc/nsswitch.conf",
                         SLICE("passwd: files\ngroup: files\nhosts: files dns\n"), error);
}

static bool add_trust(struct view *view, struct error *error)
{
    bool ok = view_add_trust(view, ENTRY_FILE, TRUST_BUNDLE_PATH, TRUST_BUNDLE, error) &&
              view_add_trust(view, ENTRY_FILE, TRUST_AUTHORITY_PATH, TRUST_AUTHORITY, error);
    for (size_t i = 0; ok && i < COUNT_OF(system_bundles); i++) {
        SCOPED_STRING canonical = realpath(system_bundles[i], NULL);
        if (canonical && view_find(view, canonical))
            ok = view_add_trust(view, ENTRY_OVERLAY, canonical, TRUST_BUNDLE, error);
    }
    return ok;
}

bool view_add_system(struct view *view, struct error *error)
{
    view_add(view, ENTRY_PROCESSES, "/proc");
    view_add(view, ENTRY_DEVICES, "/dev");
    view_add(view, ENTRY_SCRATCH, "/tmp");
    view_add(view, ENTRY_SCRATCH, "/var/tmp");
    view_add(view, ENTRY_SCRATCH, "/run");
    add_link(view, "/var/run", "/run");
    add_link(view, "/etc/mtab", "/proc/self/mounts");

    /* Run from a descriptor, the shim would leave a writable way to the binary in /proc. */
    return view_add_from_host(view, ENTRY_READ_ONLY, ORIGIN_SYSTEM, "/proc/self/exe", SHIM_PATH,
                              error) &&
           libraries_add_to_view(view, error) && add_system_paths(view, error) &&
           view_add_account(view, error) && add_name_service(view, error) && add_trust(view, error);
}
