#include "sandbox/workspace/workspace.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "sandbox/runner/bubblewrap.h"
#include "sandbox/runner/channel.h"
#include "sandbox/runner/namespaces.h"
#include "sandbox/workspace/entries.h"
#include "sandbox/workspace/finish.h"
#include "sandbox/workspace/prepare.h"

enum {
    CHANNEL = STDERR_FILENO + 1,
    /* In microseconds: for a sandbox to die after `keyhole run` was killed. */
    DYING_TIME = 100 * 1000,
};

struct workspace {
    pid_t process;
    int channel;
    int alive; /* holds the lock that tells other commands that the run is going */
    char *run; /* its path in the storage */
    struct storage storage;
};

bool workspace_take_rights(struct error *error)
{
    return namespaces_enter(CLONE_NEWNS, error) ||
           error_set(error, "%s; " NAMESPACE_ADVICE, error->message);
}

static bool detach(int channel, struct error *error)
{
    signals_block_all();
    int nothing = open("/dev/null", O_RDWR);
    bool ok = setsid() >= 0 && prctl(PR_SET_NAME, "keyhole-files") == 0 &&
              dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDOUT_FILENO) >= 0;
    ok = dup2(channel, CHANNEL) >= 0 && ok;
    closefrom(CHANNEL + 1);
    return ok || error_system(error, "cannot start the process that keeps the working folder");
}

/* The locks that stay open here go with the process. */
static bool make_run(const struct storage *storage, const char *run, const char *review, int *alive,
                     struct error *error)
{
    struct path alive_path = path_format("%s" ALIVE_FILE, run);
    struct path review_path = path_format("/locks/%s", review ? review : "");
    SCOPED_DESCRIPTOR lock = storage_lock(storage, "/", true);
    bool ok = !review || (tree_make_folder(storage->root, review_path.text, NO_TREE, error) &&
                          (storage_lock(storage, review_path.text, false) >= 0 ||
                           error_set(error, "another run is under that review in this folder; give "
                                            "this one another --name")));
    return ok && tree_write(storage->root, alive_path.text, SLICE(""), error) &&
           ((storage_lock(storage, run, false) >= 0 &&
             (*alive = storage_lock(storage, alive_path.text, false)) >= 0) ||
            error_system(error, "cannot lock %s%s", storage->path, run));
}

static bool begin_watching(struct sync *sync, struct watches *watches, struct error *error)
{
    const struct plan *plan = sync->plan;
    if (!tree_make_folder(plan->run, VIEW_FOLDER, NO_TREE, error))
        return false;
    sync->view = path_open(plan->run, VIEW_FOLDER, O_PATH | O_DIRECTORY);
    sync->watches = watches;
    const struct words *layers = &plan->lists[PLAN_LAYERS];
    for (size_t i = 0; i < layers->count; i++) {
        watches_add(watches, plan->upper, layers->items[i], EVENT_VIEW);
        watches_add(watches, sync->view, layers->items[i], EVENT_VIEW);
    }
    if (watches->lacks_host)
        report("there are too many folders to watch, so the command may miss what you edit during "
               "the run, and its own changes to those files are held; raise the sysctls "
               "fs.inotify.max_user_watches and max_user_instances");
    return true;
}

/* It ends with _exit(), so it frees nothing. */
static _Noreturn void run_workspace_process(const struct workspace_options *options,
                                            const struct workspace *workspace, int channel)
{
    pid_t parent = getppid();
    struct error error;
    struct storage storage;
    struct plan plan;
    struct watches watches;
    struct sync sync;
    struct words notes = {0};
    int alive = -1;
    bool ok = detach(channel, &error) && workspace_take_rights(&error) &&
              storage_open(options->state_folder, options->view->working_folder, options->seed,
                           &storage, &error);
    if (ok) {
        finish_abandoned(&storage);
        watches_open(&watches);
    }
    ok = ok && make_run(&storage, workspace->run, options->review, &alive, &error) &&
         plan_open(format_string("%s%s", storage.path, workspace->run), options->seed, &plan,
                   &error) &&
         prepare(options, &storage, &plan, &watches, &error) &&
         finish_open(&storage, &plan, &notes, &sync, &error) &&
         begin_watching(&sync, &watches, &error);
    if (!ok) {
        channel_send_failure(CHANNEL, &error);
        _exit(EXIT_FAILURE);
    }
    channel_send(CHANNEL, NOTE_WORKSPACE_READY, 0, alive);
    descriptor_close(&alive);

    sync_live(&sync, CHANNEL);
    if (getppid() != parent)
        usleep(DYING_TIME);
    ok = finish_run(&storage, &sync, &error);
    if (!ok)
        report("%s", error.message);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void workspace_free(struct workspace *workspace)
{
    descriptor_close(&workspace->channel);
    storage_close(&workspace->storage);
    free(workspace->run);
    free(workspace);
}

struct workspace *workspace_start(const struct workspace_options *options, struct error *error)
{
    struct workspace *workspace = allocate(sizeof *workspace);
    SCOPED_STRING id = storage_new_id();
    *workspace =
        (struct workspace){.channel = -1, .alive = -1, .run = format_string("/runs/%s", id)};
    int ends[2] = {-1, -1};
    bool ok = storage_open(options->state_folder, options->view->working_folder, options->seed,
                           &workspace->storage, error) &&
              ((socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
                (workspace->process = fork()) >= 0) ||
               error_system(error, "cannot start the process that keeps the working folder"));
    if (ok && workspace->process == 0)
        run_workspace_process(options, workspace, ends[1]);
    workspace->channel = ends[0];
    descriptor_close(&ends[1]);
    if (ok)
        return workspace;
    workspace_free(workspace);
    return NULL;
}

bool workspace_fill_view(struct workspace *workspace, struct view *view, struct error *error)
{
    struct note note;
    if (!channel_expect(workspace->channel, NOTE_WORKSPACE_READY, &note, error))
        return error->message[0]
                   ? false
                   : error_set(error, "the process that keeps the working folder died");
    workspace->alive = note.descriptor;
    view->namespaces = (int)syscall(SYS_pidfd_open, workspace->process, 0);
    /* Through /proc, its mounts can be seen from here. */
    struct plan plan = NO_PLAN;
    bool ok = (view->namespaces >= 0 || error_system(error, "cannot reach the overlays")) &&
              plan_open(PATH("/proc/%d/root%s%s", workspace->process, workspace->storage.path,
                             workspace->run),
                        workspace->storage.seed, &plan, error) &&
              entries_replace(&plan, view, error);
    plan_close(&plan);
    return ok;
}

/* In place of a process that was killed, or that gave up before the command started. */
static void take_over(const struct workspace *workspace)
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        if (workspace_take_rights(&error))
            finish_abandoned(&workspace->storage);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0)
        process_reap(child);
}

bool workspace_finish(struct workspace *workspace)
{
    if (!workspace)
        return true;
    bool had_begun = workspace->alive >= 0;
    descriptor_close(&workspace->alive);
    shutdown(workspace->channel, SHUT_RDWR);
    int status = process_reap(workspace->process);
    bool ok = status == 0;
    if (!ok && (WIFSIGNALED(status) || !had_begun)) {
        take_over(workspace);
        ok = !tree_type(workspace->storage.root, workspace->run);
    }
    workspace_free(workspace);
    return ok;
}
