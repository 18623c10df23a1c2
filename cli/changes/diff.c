/* keyhole diff: what the last run changed, and what is held. All that it prints is escaped. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/changes/session.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "sandbox/files/path.h"
#include "sandbox/runner/confined.h"
#include "sandbox/workspace/apply.h"
#include "sandbox/workspace/git/values.h"
#include "sandbox/workspace/summary.h"

static const char help[] =
    "usage: keyhole diff [FLAG]... [PATH]...\n"
    "\n"
    "Shows what the last run in this folder changed, and then the changes that are held from\n"
    "the host, each marked \"held\".\n"
    "\n"
    "  --stat               one line for each change, without the contents\n" NAME_HELP BACK_HELP
    "\n"
    "examples:\n"
    "  keyhole diff --stat\n"
    "  keyhole diff .envrc\n";

enum {
    TEXT_LIMIT = 8 * 1024 * 1024,
    SMALL_LIMIT = 64 * 1024,
};

struct listing {
    struct session session;
    bool is_brief;
    const struct changes *changes;
    bool is_held;
};

/* Tabs stay, as in any source file. They can move text, but cannot hide any. */
static void print_source_line(const char *prefix, struct slice text)
{
    SCOPED(buffer_free) struct buffer line = {0};
    buffer_append(&line, slice_of(prefix));
    for (bool has_tab = true; has_tab;) {
        struct slice part;
        has_tab = slice_cut(text, '\t', &part, &text);
        encode_printable(&line, part);
        buffer_put_u8(&line, has_tab ? '\t' : '\n');
    }
    (void)fputs(buffer_string(&line), stdout);
}

static void print_lines(const char *prefix, struct slice text)
{
    for (struct slice line; slice_next(&text, '\n', &line);)
        print_source_line(prefix, line);
}

static void print_heading(struct listing *listing, const struct change *change, bool had, bool has,
                          struct slice details)
{
    SCOPED(buffer_free) struct buffer line = {0};
    change_label(&line, change, listing->session.storage.working_folder);
    buffer_append(&line, details);
    if (change->reason[0])
        buffer_printf(&line, " (%s)", change->reason);
    (void)fputs(listing->is_held ? "held " : "", stdout);
    print_line(!had ? "added   " : has ? "changed " : "deleted ", buffer_string(&line));
}

/* A held script must not escape review by having a NUL in it. */
static bool read_text(const struct content *content, bool is_held, struct buffer *text)
{
    struct error ignored;
    return content->descriptor < 0 ||
           (content->status.st_size <= TEXT_LIMIT &&
            descriptor_read_all(content->descriptor, TEXT_LIMIT, text, &ignored) &&
            (!slice_has(buffer_slice(text), '\0') ||
             (is_held && buffer_length(text) <= SMALL_LIMIT)));
}

static bool print_hunks(struct slice old, struct slice new, struct error *error)
{
    SCOPED_DESCRIPTOR old_file = memory_file("old", old, error);
    if (old_file < 0)
        return false;
    struct program_call call = {.descriptors = {-1, -1, old_file}};
    WORDS_ADD(&call.arguments, "/usr/bin/diff", "-au", "/tmp/old", "-");
    WORDS_ADD(&call.environment, "LC_ALL=C");
    WORDS_ADD(&call.mounts, "--file", "3", "/tmp/old");
    SCOPED(buffer_free) struct buffer output = {0};
    int status = program_run_text(&call, new, &output, error);
    struct slice hunks = buffer_slice(&output);
    hunks = slice_drop(hunks, slice_search(hunks, SLICE("\n@@")) + 1);
    print_lines("", hunks);
    /* bubblewrap fails with the status that diff has for files that differ. */
    return status == 1 && hunks.length;
}

static bool print_contents(const struct content *old, const struct content *new, bool is_held,
                           struct error *error)
{
    SCOPED(buffer_free) struct buffer before = {0};
    SCOPED(buffer_free) struct buffer after = {0};
    if (!read_text(old, is_held, &before) || !read_text(new, is_held, &after)) {
        (void)printf("  binary or large: %lld bytes, then %lld\n",
                     old->descriptor < 0 ? 0LL : old->status.st_size,
                     new->descriptor < 0 ? 0LL : new->status.st_size);
    } else if (!S_ISREG(old->status.st_mode) || !S_ISREG(new->status.st_mode)) {
        print_lines(S_ISLNK(old->status.st_mode) ? "-link to " : "-", buffer_slice(&before));
        print_lines(S_ISLNK(new->status.st_mode) ? "+link to " : "+", buffer_slice(&after));
    } else if (!slice_equal(buffer_slice(&before), buffer_slice(&after))) {
        return print_hunks(buffer_slice(&before), buffer_slice(&after), error);
    }
    return true;
}

static const char *type_name(uint32_t mode)
{
    return S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "file";
}

static void describe_modes(struct buffer *details, uint32_t before, uint32_t after)
{
    if (before && after && (before ^ after) & S_IFMT)
        buffer_printf(details, ", from a %s to a %s", type_name(before), type_name(after));
    else if (before && after && before != after)
        buffer_printf(details, ", mode %03o to %03o", before & ACCESSPERMS, after & ACCESSPERMS);
    else if (S_ISDIR(before | after))
        buffer_append(details, SLICE(", a folder"));
    else if (!before && (S_ISLNK(after) || after & S_IXUSR))
        buffer_printf(details, ", %s", S_ISLNK(after) ? "a link" : "executable");
}

/* One side is a copy in the storage. The other is the host's file, whose keys stay hidden. */
static bool print_file(struct listing *listing, const struct change *change, struct error *error)
{
    const struct changes *changes = listing->changes;
    const struct masker *masker = &listing->session.masker;
    const struct side *copied = listing->is_held ? &change->after : &change->before;
    const struct side *expected = listing->is_held ? &change->before : &change->after;
    SCOPED(content_close) struct content present = NO_CONTENT;
    SCOPED(content_close) struct content copy = NO_CONTENT;
    if (!content_open(listing->session.host, change->path, &present, error) ||
        !side_open(changes, copied, &copy, error))
        return error_wrap(error, "%s", change->path);
    bool is_expected = !change->is_masked && side_matches(changes, expected, &present);
    struct error hidden;
    if (!is_expected && is_key_file_name(change->path) &&
        !content_mask(masker, change->path, &present, &hidden))
        content_close(&present);
    is_expected = is_expected || side_matches(changes, expected, &present);
    if (content_equal(&present, &copy))
        return true;

    const struct content *old = listing->is_held ? &present : &copy;
    const struct content *new = listing->is_held ? &copy : &present;
    uint32_t before = carried_mode(&old->status);
    uint32_t after = carried_mode(&new->status);
    SCOPED(buffer_free) struct buffer details = {0};
    describe_modes(&details, before, after);
    if (!is_expected && !change->reason[0])
        buffer_append(&details, SLICE(" (you have changed it since)"));
    print_heading(listing, change, before, after, buffer_slice(&details));
    return listing->is_brief ||
           print_contents(old, new, listing->is_held && change->reason[0], error) ||
           error_wrap(error, "%s", change->path);
}

static void put_value(struct buffer *details, const struct change *change, const char *word,
                      struct slice value)
{
    if (change->kind == CHANGE_REF && is_object_id(value))
        value.length = SHORT_ID;
    if (change->kind == CHANGE_INDEX)
        return;
    for (struct slice each; slice_next(&value, '\0', &each); word = ", ")
        buffer_printf(details, "%s%.*s", word, SLICE_PRINT(each));
}

static void print_value(struct listing *listing, const struct change *change)
{
    bool had = change->before.value.length > 0;
    bool has = change->after.value.length > 0 || change->kind == CHANGE_REPOSITORY;
    SCOPED(buffer_free) struct buffer details = {0};
    put_value(&details, change, has ? ": from " : ": was ", change->before.value);
    put_value(&details, change, had ? " to " : ": ", change->after.value);
    print_heading(listing, change, had, has, buffer_slice(&details));
}

static bool is_empty_folder(struct change **sorted, size_t count, size_t index)
{
    const char *path = sorted[index]->path;
    for (size_t i = index + 1; i < count && strncmp(sorted[i]->path, path, strlen(path)) == 0;
         i++) {
        if (path_is_within(sorted[i]->path, path))
            return false;
    }
    return sorted[index]->kind == CHANGE_FILE && !strstr(path, "/.git/");
}

static bool print_set(struct listing *listing, const char *path, bool is_held, struct error *error)
{
    SCOPED(changes_close) struct changes changes = NO_CHANGES;
    bool ok = changes_open(listing->session.storage.root, path, false, &changes, error);
    listing->changes = &changes;
    listing->is_held = is_held;
    session_select(&listing->session, &changes);
    size_t count = 0;
    size_t staged = 0;
    struct change **sorted = changes_sorted(&changes, &count);
    for (size_t i = 0; ok && i < count && !ferror(stdout); i++) {
        const struct change *change = sorted[i];
        if (change->outcome != OUTCOME_PENDING ||
            !(change_is_worth_listing(change) || is_empty_folder(sorted, count, i)))
            continue;
        if (change->kind == CHANGE_FILE)
            ok = print_file(listing, change, error);
        else if (change->kind == CHANGE_INDEX)
            staged++;
        else
            print_value(listing, change);
    }
    if (staged)
        (void)printf("%schanged git's index, for %zu file%s\n", is_held ? "held " : "", staged,
                     staged == 1 ? "" : "s");
    listing->changes = NULL;
    free(sorted);
    return ok;
}

static bool print_all(struct listing *listing, struct error *error)
{
    struct session *session = &listing->session;
    /* A pager may keep us here for long, and a run that ends meanwhile needs the lock. */
    descriptor_close(&session->lock);
    /* While a review is waiting, the last checkpoint is an earlier run's, so it is left out. */
    bool is_reviewing = session->name || words_have(&session->sets, "review");
    bool is_running = false;
    SCOPED_STRING checkpoint =
        is_reviewing && !session->back ? NULL : session_find_checkpoint(session, &is_running);
    bool ok = checkpoint ? print_set(listing, checkpoint, false, error)
                         : session_check_not_back(session, error);
    for (size_t i = 0; ok && !session->back && i < session->sets.count; i++)
        ok = print_set(listing, PATH("/held/%s", session->sets.items[i]), true, error);
    if (!session->name)
        session_note_other_reviews(session);
    return ok && session_check_matched(session, "change", error);
}

int command_diff(int argc, char **argv)
{
    struct listing listing = {0};
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    while (arguments_next(&arguments)) {
        if (!arguments_switch(&arguments, "--stat", &listing.is_brief) &&
            !arguments_value(&arguments, "--name", &listing.session.name) &&
            !arguments_number(&arguments, "--back", 0, CHECKPOINT_LIMIT - 1, &listing.session.back))
            arguments_reject(&arguments);
    }
    struct error error;
    bool ok = session_open(&listing.session, &arguments, &error) && print_all(&listing, &error);
    return session_close(&listing.session, ok, &error);
}
