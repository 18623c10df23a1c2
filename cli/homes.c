/* keyhole homes: lists and removes the homes that sandboxes keep between runs. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/log/cells.h"
#include "cli/output.h"
#include "cli/table.h"
#include "config/state.h"
#include "sandbox/files/homes.h"
#include "sandbox/files/path.h"
#include "sandbox/workspace/workspace.h"

static const char help[] =
    "usage: keyhole homes [--json]\n"
    "       keyhole homes remove [--id ID] [FOLDER]\n"
    "\n"
    "Each working folder's sandbox keeps a home of its own, with its caches and transcripts.\n"
    "This lists them with their sizes, or removes that of FOLDER for good. FOLDER is the current\n"
    "one by default, and need not exist any more. Its files, checkpoints and held changes stay.\n"
    "\n"
    "  --json               one JSON object for each home\n"
    "  --id ID              in place of FOLDER, for a home whose folder is listed as unknown\n"
    "\n"
    "examples:\n"
    "  keyhole homes\n"
    "  keyhole homes remove ~/src/app\n";

static void print_json(const char *path, const char *folder, uint64_t bytes, bool is_whole)
{
    SCOPED(buffer_free) struct buffer line = {0};
    json_put_text(&line, "id", slice_of(path_name(path)));
    json_put_text(&line, "folder", slice_of(folder));
    json_put_text(&line, "path", slice_of(path));
    (void)printf("{\"version\":1%s,\"bytes\":%" PRIu64 ",\"all_counted\":%s}\n",
                 buffer_string(&line), bytes, is_whole ? "true" : "false");
}

static void add_row(struct words *cells, const char *path, const char *folder, uint64_t bytes,
                    bool is_whole)
{
    struct screen screen = {0};
    cell_add_size(&screen, bytes);
    words_add_format(cells, "%s%s", is_whole ? "" : ">", buffer_string(&screen.cell));
    buffer_free(&screen.cell);
    if (!folder)
        words_add_format(cells, "unknown (--id %s)", path_name(path));
    else
        words_add_format(cells, "%s%s", folder, access(folder, F_OK) == 0 ? "" : " (gone)");
}

static bool list_homes(const char *state, bool as_json, struct error *error)
{
    SCOPED(words_free) struct words paths = {0};
    if ((state && !homes_list(state, &paths, error)) ||
        (paths.count && !workspace_take_rights(error)))
        return false;
    SCOPED(words_free) struct words cells = {0};
    WORDS_ADD(&cells, "SIZE", "FOLDER");
    size_t columns = cells.count;
    for (size_t i = 0; i < paths.count; i++) {
        SCOPED_STRING folder = home_working_folder(paths.items[i]);
        uint64_t bytes = 0;
        bool is_whole = home_measure(paths.items[i], &bytes);
        if (as_json)
            print_json(paths.items[i], folder, bytes, is_whole);
        else
            add_row(&cells, paths.items[i], folder, bytes, is_whole);
    }
    if (!as_json)
        print_table(&cells, columns);
    return true;
}

/* The folder is taken as it is spelled: a sandbox could have made it a link to another project. */
static char *spell_out(const char *operand, struct error *error)
{
    SCOPED_STRING here = operand[0] == '/' ? copy_string("") : getcwd(NULL, 0);
    if (!here) {
        error_format_system(error, "cannot find the current folder");
        return NULL;
    }
    SCOPED_STRING joined = format_string("%s/%s", here, operand);
    return path_normalize(joined);
}

static bool explain_absence(const char *name, struct error *error)
{
    SCOPED_STRING real = name[0] == '/' ? realpath(name, NULL) : NULL;
    if (real && strcmp(real, name) != 0)
        return error_set(error,
                         "%s has no home; it leads through a link to %s, so name that "
                         "folder if you mean it",
                         name, real);
    return error_set(error, "%s has no home; `keyhole homes` lists those that do", name);
}

static bool remove_home(const char *state, const char *operand, const char *id, struct error *error)
{
    SCOPED_STRING name = id ? copy_string(id) : spell_out(operand ? operand : ".", error);
    SCOPED(words_free) struct words paths = {0};
    if (!name || (state && !homes_list(state, &paths, error)))
        return false;
    SCOPED_STRING hashed = home_path("", name);
    for (size_t i = 0; i < paths.count; i++) {
        if (strcmp(path_name(paths.items[i]), id ? id : path_name(hashed)) != 0)
            continue;
        if (!workspace_take_rights(error) || !home_remove(paths.items[i], error))
            return error_wrap(error, "cannot remove the home of %s", name);
        print_line("removed the home of ", name);
        return true;
    }
    return explain_absence(name, error);
}

int command_homes(int argc, char **argv)
{
    struct arguments arguments = {argc, argv, help, .usage_status = EXIT_USAGE};
    bool removes = argc > 1 && strcmp(argv[1], "remove") == 0 && arguments_operand(&arguments);
    bool as_json = false;
    const char *id = NULL;
    while (arguments_next(&arguments)) {
        if (removes ? !arguments_once(&arguments, "--id", &id, "")
                    : !arguments_switch(&arguments, "--json", &as_json))
            arguments_reject(&arguments);
    }
    const char *operand = removes && !id && arguments.next < argc ? argv[arguments.next++] : NULL;
    arguments_end(&arguments);
    if (operand && !operand[0])
        arguments_fail(&arguments, "the folder's name is empty");
    if (id && !home_is_id(id))
        arguments_fail(&arguments, "--id takes 32 hex digits, as `keyhole homes` lists them");

    struct error error;
    SCOPED_STRING state = NULL;
    bool ok =
        state_folder_find(&state, &error) &&
        (removes ? remove_home(state, operand, id, &error) : list_homes(state, as_json, &error));
    return command_finish(ok, &error);
}
