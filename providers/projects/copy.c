#include "providers/projects/copy.h"

#include "common/json.h"
#include "common/projects.h"
#include "providers/projects/history.h"
#include "providers/projects/send.h"
#include "providers/projects/worker.h"
#include "providers/sandbox/template.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Below both of these, a copy costs too little to be worth sharing. */
#define LARGE_FILES 1000
#define LARGE_BYTES (16 * MIB)

/* In memory that the two processes share. */
struct staging_outcome {
    struct fingerprint fingerprint;
    struct error error;
};

/* Packing a history can take as long as sending the files, so another process does it meanwhile. */
struct staging {
    pid_t pid;
    struct staging_outcome *outcome;
};

/* It lasts as long as the worker's process. */
static struct {
    struct project_source source;
    struct selection selection;
    struct fingerprint fingerprint;
} chosen;

/* With no `stage`, it only takes the history's fingerprint. */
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
        struct fingerprint *fingerprint = &staging->outcome->fingerprint;
        err = &staging->outcome->error;
        fingerprint_begin(fingerprint);
        _exit((stage ? stage_histories(selection, chosen.source.path, stage, work->kept,
                                       fingerprint, err)
                     : fingerprint_histories(selection, fingerprint, err)) < 0);
    }
    return 0;
}

static int staging_await(const struct staging *staging, struct error *err)
{
    int status = -1;
    waitpid(staging->pid, &status, 0);
    if (status == 0)
        return 0;
    if (!staging->outcome->error.code)
        return error_set(err, EIO, "the process that was copying the history ended early");
    *err = staging->outcome->error;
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
                     const struct selection *selection, const struct fingerprint *history)
{
    const char *subdirectory = selection->is_checkout ? selection->subdirectory : "";
    cleanup_json json_t *about = json_pack(
        "{s:o, s:b, s:o, s:s?, s:I, s:I}", "path", json_from_text(span_of(sender->source)), "git",
        selection->is_checkout, "subdirectory", json_from_text(span_of(subdirectory)), "head",
        selection->head, "files", (json_int_t)sender->files, "bytes", (json_int_t)sender->bytes);
    if (!sender->fingerprint->is_unreliable) {
        cleanup_buf struct buf text = { 0 };
        fingerprint_print(&text, sender->fingerprint, history);
        json_object_set_new(about, "fingerprint", json_string(buf_string(&text)));
    }
    buf_add_json(out, about, false);
}

static int choose_files(const struct sandbox *sandbox, struct error *err)
{
    work_progress("listing its files");
    if (source_open(&chosen.source, options_text(&sandbox->options, "project", ""), err) < 0 ||
        select_files(&chosen.selection, &chosen.source, &sandbox->options, err) < 0)
        return -1;
    fingerprint_begin(&chosen.fingerprint);
    fingerprint_add_selection(&chosen.fingerprint, chosen.source.path, &chosen.selection);
    return 0;
}

static int send_project(struct work *work, struct error *err)
{
    static struct manifest manifest;
    cleanup_free char *stage = xasprintf("%s/stage", work->scratch);
    cleanup_words struct words staged = { 0 };
    struct staging staging;
    if (choose_files(work->argument, err) < 0 || manifest_begin(&manifest, err) < 0 ||
        staging_start(&staging, &chosen.selection, stage, work, err) < 0)
        return -1;

    /* That spares the checks on each file, where nothing would come of them. */
    chosen.fingerprint.is_unreliable = !template_is_possible(work->argument);
    chosen.fingerprint.may_wait = chosen.selection.paths.count >= LARGE_FILES;
    struct project_sender sender = { &work->wire, chosen.source.path, &manifest,
                                     &chosen.fingerprint,
                                     .expected_files = chosen.selection.paths.count };
    put_top_names(&work->wire.out, &chosen.selection);
    if (send_paths(&sender, chosen.source.path, &chosen.selection.paths, err) < 0 ||
        wire_flush(&work->wire, err) < 0 || manifest_save(&manifest, work->kept, err) < 0)
        return -1;
    sender.expected_files = sender.files;
    work_progress("packing its history");
    if (staging_await(&staging, err) < 0 || select_everything(&staged, stage, err) < 0 ||
        send_paths(&sender, stage, &staged, err) < 0 || send_tree_end(&sender, err) < 0)
        return -1;
    work_progress("taking checkpoint " PROJECT_BASE);
    describe(&work->result, &sender, &chosen.selection, &staging.outcome->fingerprint);
    return wire_await_end(&work->wire, err);
}

static int copy_in(struct work *work, struct error *err)
{
    return send_project(work, err) < 0 ? work_give_up(work, err) : 0;
}

void project_copy(struct sandbox *sandbox, struct op *op)
{
    const struct worker_spec spec = { SERVICE_PROJECT, NO_BYTES, copy_in, sandbox,
                                      .what = "copying the project" };
    worker_run(sandbox, &spec, op);
}

static int take_fingerprint(struct work *work, struct error *err)
{
    struct staging staging;
    if (choose_files(work->argument, err) < 0 ||
        staging_start(&staging, &chosen.selection, NULL, work, err) < 0 ||
        fingerprint_add_entries(&chosen.fingerprint, chosen.source.path, &chosen.selection, err) <
            0 ||
        staging_await(&staging, err) < 0)
        return -1;
    fingerprint_print(&work->result, &chosen.fingerprint, &staging.outcome->fingerprint);
    return 0;
}

void project_fingerprint(struct sandbox *sandbox, struct op *op)
{
    const struct worker_spec spec = { .work = take_fingerprint,
                                      .argument = sandbox,
                                      .what = "looking at the project" };
    worker_run(sandbox, &spec, op);
}

bool project_is_large(const json_t *about)
{
    return dig_number(about, "files", 0) >= LARGE_FILES ||
           dig_number(about, "bytes", 0) >= (json_int_t)LARGE_BYTES;
}
