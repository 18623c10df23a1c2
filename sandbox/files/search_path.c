#include "sandbox/files/search_path.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/encoding.h"
#include "sandbox/files/hint.h"
#include "sandbox/files/installs.h"
#include "sandbox/files/path.h"

#define STAND_INS "/.keyhole/hidden"

enum {
    STAND_IN_LIMIT = 2000, /* each takes three of bubblewrap's 9,000 arguments */
};

struct guard {
    struct view *view;
    const struct policy *policy;
    const char *state_folder;
    struct words folders; /* those of PATH */
    struct words shown;   /* the same, with "" for each that the sandbox has nothing of */
    struct buffer cases;  /* of the stand-ins' script */
    size_t count;
};

bool search_path_is_packaged(const char *folder)
{
    SCOPED_STRING source = realpath(folder, NULL);
    return source && (strcmp(source, "/usr/bin") == 0 || strcmp(source, "/usr/sbin") == 0);
}

static bool add_if_link(void *names, int folder, const struct dirent *entry)
{
    (void)folder;
    if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
        WORDS_ADD(names, entry->d_name);
    return true;
}

bool search_path_list(const char *folder, bool only_links, struct words *names)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return only_links ? folder_each(descriptor, add_if_link, names)
                      : folder_list(descriptor, "", names);
}

static bool can_run(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

/* Whether a search inside would pass over this program, and find a different one further on. */
static bool is_replaced(const struct guard *guard, size_t index, const char *name)
{
    struct path program = path_format("%s/%s", guard->folders.items[index], name);
    struct stat wanted;
    struct stat found;
    for (size_t i = index + 1; i < guard->shown.count; i++) {
        struct path other = path_format("%s/%s", guard->shown.items[i], name);
        if (*guard->shown.items[i] && can_run(other.text, &found) &&
            view_shows(guard->view, other.text))
            return can_run(program.text, &wanted) && !same_file(&wanted, &found) &&
                   !view_shows(guard->view, program.text);
    }
    return false;
}

static void add_stand_in(struct guard *guard, size_t index, const char *name)
{
    struct path target = path_format(STAND_INS "/%zu/%s", index, name);
    view_add(guard->view, ENTRY_LINK, target.text)->source = copy_string("../explain");

    SCOPED_STRING program = format_string("%s/%s", guard->folders.items[index], name);
    SCOPED_STRING flags = hint_shares(guard->view, guard->policy, guard->state_folder, program);
    SCOPED_STRING message = format_string(
        "keyhole: %s is not in the sandbox, so no other %s runs in its place; %s%s", program, name,
        flags ? "to show it, add " : "take its folder off PATH", flags ? flags : "");
    for (char *c = message; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\177')
            *c = '?';
    }
    encode_shell_word(&guard->cases, slice_of(target.text));
    buffer_append(&guard->cases, SLICE(") text="));
    encode_shell_word(&guard->cases, slice_of(message));
    buffer_append(&guard->cases, SLICE(" ;;\n"));
}

static void list_candidates(const struct guard *guard, size_t index, struct words *names)
{
    const char *folder = guard->folders.items[index];
    bool is_shown = view_shows(guard->view, folder);
    bool is_last = true;
    for (size_t i = index + 1; i < guard->shown.count; i++)
        is_last &= !*guard->shown.items[i];
    if (is_last || folder[0] != '/' || access(folder, X_OK) < 0 ||
        (is_shown && search_path_is_packaged(folder)) || search_path_list(folder, is_shown, names))
        return;
    /* Programs run from a folder that cannot be listed, too. */
    for (size_t i = index + 1; i < guard->shown.count; i++)
        search_path_list(guard->shown.items[i], false, names);
    words_sort(names);
}

/* The stand-ins come after their folder, so a program that the command puts there does run. */
static void guard_folder(struct guard *guard, size_t index, struct buffer *path)
{
    SCOPED(words_free) struct words names = {0};
    list_candidates(guard, index, &names);
    size_t before = guard->count;
    for (size_t i = 0; i < names.count && guard->count <= STAND_IN_LIMIT; i++) {
        if (is_replaced(guard, index, names.items[i])) {
            add_stand_in(guard, index, names.items[i]);
            guard->count++;
        }
    }
    buffer_append(path, slice_of(PATH("%s%s", index ? ":" : "", guard->folders.items[index])));
    if (guard->count > before)
        buffer_append(path, slice_of(PATH(":" STAND_INS "/%zu", index)));
}

static bool add_script(struct guard *guard, struct error *error)
{
    if (guard->count > STAND_IN_LIMIT)
        return error_set(error,
                         "over %d programs on PATH are hidden from the sandbox and have the name "
                         "of another; add --share for their folders, or take those off PATH",
                         STAND_IN_LIMIT);
    SCOPED_STRING script = format_string("#!/bin/sh\ncase $0 in\n%s"
                                         "*) text=\"keyhole: $0 is not in the sandbox\" ;;\nesac\n"
                                         "printf '%%s\\n' \"$text\" >&2\nexit 127\n",
                                         buffer_string(&guard->cases));
    if (!view_add_text(guard->view, ENTRY_FILE, STAND_INS "/explain", slice_of(script), error))
        return false;
    guard->view->entries[guard->view->count - 1].is_executable = true;
    return true;
}

/* Debian's /etc/profile resets PATH, and the user's own profile is not here to mend it. */
static bool add_profile(struct view *view, struct slice path, struct error *error)
{
    const char *target = "/etc/profile.d/00-keyhole.sh";
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_append(&text, SLICE("case $PATH in\n*/" INSTALLS_FOLDER "/bin*) ;;\n*) PATH="));
    encode_shell_word(&text, path);
    buffer_append(&text, SLICE(" ;;\nesac\n"));
    return view_is_taken(view, target) ||
           view_add_text(view, ENTRY_FILE, target, buffer_slice(&text), error);
}

static bool is_there(const struct view *view, const char *folder)
{
    SCOPED_STRING normal = path_normalize(folder);
    return folder[0] == '/' && (view_shows(view, folder) || view_has_within(view, normal));
}

/* Only a folder's first place on PATH counts. */
static void add_folder(struct guard *guard, struct slice name)
{
    SCOPED_STRING spelled = format_string("%.*s", SLICE_PRINT(name));
    /* The link that leads to a shown folder may itself be hidden, as that of a Nix profile is. */
    SCOPED_STRING source =
        spelled[0] == '/' && !is_there(guard->view, spelled) ? realpath(spelled, NULL) : NULL;
    const char *folder =
        source && !strchr(source, ':') && view_shows(guard->view, source) ? source : spelled;
    if (words_have(&guard->folders, folder))
        return;
    WORDS_ADD(&guard->folders, folder);
    WORDS_ADD(&guard->shown, is_there(guard->view, folder) ? folder : "");
}

bool search_path_guard(struct view *view, const struct policy *policy, const char *state_folder,
                       struct words *environment, struct error *error)
{
    struct guard guard = {.view = view, .policy = policy, .state_folder = state_folder};
    struct slice rest = slice_of(words_get(environment, "PATH"));
    for (bool has_more = true; has_more;) {
        struct slice piece;
        has_more = slice_cut(rest, ':', &piece, &rest);
        add_folder(&guard, piece);
    }
    SCOPED(buffer_free) struct buffer path = {0};
    for (size_t i = 0; i < guard.folders.count; i++)
        guard_folder(&guard, i, &path);
    words_set(environment, SLICE("PATH"), buffer_slice(&path));
    bool ok = (!guard.count || add_script(&guard, error)) &&
              add_profile(view, buffer_slice(&path), error);
    view_sort(view);
    buffer_free(&guard.cases);
    words_free(&guard.shown);
    words_free(&guard.folders);
    return ok;
}
