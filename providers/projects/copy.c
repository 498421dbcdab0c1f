#include "providers/projects/copy.h"

#include "common/json.h"
#include "common/projects.h"
#include "providers/projects/history.h"
#include "providers/projects/send.h"
#include "providers/projects/worker.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Packing a history can take as long as sending the files, so another process does it meanwhile. */
struct staging {
    pid_t pid;
    struct error *outcome; /* in shared memory */
};

static int staging_start(struct staging *staging, const struct selection *selection,
                         const char *stage, const struct work *work, struct error *err)
{
    staging->outcome = mmap(NULL, sizeof *staging->outcome, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* Not fork, for the reason that git_run gives. */
    if (staging->outcome == MAP_FAILED || (staging->pid = _Fork()) < 0)
        return error_errno(err, "cannot start a process to copy the history");
    if (staging->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_others(NULL, 0);
        _exit(stage_histories(selection, stage, work->kept, staging->outcome) < 0);
    }
    return 0;
}

static int staging_await(const struct staging *staging, struct error *err)
{
    int status = -1;
    waitpid(staging->pid, &status, 0);
    if (status == 0)
        return 0;
    if (!staging->outcome->code)
        return error_set(err, EIO, "the process that was copying the history ended early");
    *err = *staging->outcome;
    return -1;
}

static void put_top_names(struct buf *out, const struct selection *selection)
{
    size_t mark = message_begin(out, PROJECT_NAMES);
    struct span last = NO_BYTES;
    for (size_t i = 0; i < selection->paths.count; i++) {
        const char *path = selection->paths.word[i];
        const struct span name = { path, strcspn(path, "/") };
        if (name.len != last.len || memcmp(name.data, last.data, name.len) != 0) {
            buf_add_span(out, name);
            buf_putc(out, '\0');
        }
        last = name;
    }
    if (selection->checkouts && !*selection->checkouts->place)
        list_add(out, ".git");
    message_end(out, mark);
}

static void describe(struct buf *out, const struct project_sender *sender,
                     const struct selection *selection)
{
    const char *subdirectory = selection->is_checkout ? selection->subdirectory : "";
    cleanup_json json_t *about = json_pack(
        "{s:o, s:b, s:o, s:s?, s:I, s:I}", "path", json_from_text(span_of(sender->source)), "git",
        selection->is_checkout, "subdirectory", json_from_text(span_of(subdirectory)), "head",
        selection->head, "files", (json_int_t)sender->files, "bytes", (json_int_t)sender->bytes);
    buf_add_json(out, about, false);
}

static int send_project(struct work *work, struct error *err)
{
    /* These last as long as the worker's process. */
    static struct project_source source;
    static struct selection selection;
    static struct manifest manifest;
    const struct options *options = work->argument;
    cleanup_free char *stage = xasprintf("%s/stage", work->scratch);
    cleanup_words struct words staged = { 0 };
    struct staging staging;

    work_progress("listing its files");
    if (source_open(&source, options_text(options, "project", ""), err) < 0 ||
        select_files(&selection, &source, options, err) < 0 || manifest_begin(&manifest, err) < 0 ||
        staging_start(&staging, &selection, stage, work, err) < 0)
        return -1;

    struct project_sender sender = { &work->wire, source.path, &manifest,
                                     .expected_files = selection.paths.count };
    put_top_names(&work->wire.out, &selection);
    if (send_paths(&sender, source.path, &selection.paths, err) < 0 ||
        wire_flush(&work->wire, err) < 0 || manifest_save(&manifest, work->kept, err) < 0)
        return -1;
    sender.expected_files = sender.files;
    work_progress("packing its history");
    if (staging_await(&staging, err) < 0 || select_everything(&staged, stage, err) < 0 ||
        send_paths(&sender, stage, &staged, err) < 0 || send_tree_end(&sender, err) < 0)
        return -1;
    work_progress("taking checkpoint " PROJECT_BASE);
    describe(&work->result, &sender, &selection);
    return wire_await_end(&work->wire, err);
}

static int copy_in(struct work *work, struct error *err)
{
    return send_project(work, err) < 0 ? work_give_up(work, err) : 0;
}

void project_copy(struct sandbox *sandbox, struct op *op)
{
    const struct worker_spec spec = { SERVICE_PROJECT, NO_BYTES, copy_in, &sandbox->options,
                                      .what = "copying the project" };
    worker_run(sandbox, &spec, op);
}
