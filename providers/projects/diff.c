#include "providers/projects/diff.h"

#include "common/projects.h"
#include "journal/state.h"
#include "providers/projects/nested.h"
#include "providers/projects/patch.h"
#include "providers/projects/worker.h"
#include "providers/sandbox/helper.h"
#include "providers/sandbox/part.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DIFF_TIMEOUT_MS = 600000
};

struct diff_request {
    struct sandbox *sandbox;
    struct op *op;
    char *from, *to; /* `to` is NULL for the workspace */
    enum diff_form form;
    char *path; /* absolute; NULL if the diff goes to `output` */
    int output;
};

/* In the worker's process. */

static int write_diff(struct work *work, int output, struct error *err)
{
    const struct diff_request *request = work->argument;
    static struct manifest manifest;
    struct change_reader reader = { &work->wire };
    if (options_find(&request->sandbox->options, "project")) {
        if (manifest_load(&manifest, work->kept, err) < 0)
            return -1;
        reader.manifest = &manifest;
        reader.is_from_base = streq(request->from, PROJECT_BASE);
    }
    if (request->path) {
        reader.take_repositories = nested_record_found;
        reader.kept = work->kept;
    }
    return (request->form == DIFF_PATCH ? write_patch : write_versions)(reader, output, err);
}

static int make_diff(struct work *work, struct error *err)
{
    const struct diff_request *request = work->argument;
    if (!request->path)
        return write_diff(work, work->output, err);
    cleanup_close int draft = open("diff", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft >= 0 && write_diff(work, draft, err) < 0)
        return -1;
    if (draft < 0 || fdatasync(draft) < 0 || rename("diff", request->path) < 0)
        return error_errno(err, "cannot write %s", request->path);
    return 0;
}

/* In the daemon. */

static void finish(void *context, const struct error *err, struct span result)
{
    cleanup_free struct diff_request *request = context;
    if (!err && !request->path)
        buf_add(&request->op->result, &request->output, sizeof request->output);
    op_finish(request->op, err);
    close_at(&request->output);
    sandbox_unref(request->sandbox);
    free(request->from);
    free(request->to);
    free(request->path);
}

/* It has no name once it is open, so its space is freed with its last reader. */
static int open_output(struct error *err)
{
    cleanup_free char *name = xasprintf("diff~%016" PRIx64, random_id());
    int fd = openat(state_dir(), name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot make a file in %s", state_path());
    unlinkat(state_dir(), name, 0);
    return fd;
}

static void on_flushed(void *context, const struct error *err, struct span result)
{
    struct diff_request *request = context;
    struct error failure;
    if (err || (!request->path && (request->output = open_output(&failure)) < 0)) {
        finish(request, err ? err : &failure, NO_BYTES);
        return;
    }
    cleanup_buf struct buf args = { 0 };
    put_string(&args, request->from);
    put_string(&args, request->to);
    put_u32(&args, request->path != NULL);
    const struct worker_spec spec = {
        .service = SERVICE_COMPARE,
        .args = buf_span(&args),
        .work = make_diff,
        .argument = request,
        .output = MAX(request->output, 0),
        .what = "making the diff",
        .timeout_ms = DIFF_TIMEOUT_MS,
    };
    worker_run(request->sandbox, &spec, op_then(finish, request));
}

static void on_helper_ready(void *context, const struct error *err, struct span result)
{
    struct diff_request *request = context;
    if (err || request->to)
        on_flushed(request, err, NO_BYTES);
    else
        sandbox_flush(request->sandbox, op_then(on_flushed, request));
}

static struct diff_request *request_new(struct sandbox *sandbox, const char *from, const char *to,
                                        struct op *op)
{
    struct diff_request *request = NEW(struct diff_request);
    *request = (struct diff_request){ sandbox_ref(sandbox), op, xstrdup(from), .output = -1 };
    set_string(&request->to, to);
    return request;
}

void diff_open(struct sandbox *sandbox, const char *from, const char *to, enum diff_form form,
               struct op *op)
{
    struct diff_request *request = request_new(sandbox, from, to, op);
    request->form = form;
    helper_require(sandbox, FEATURE_PROJECTS, op_then(on_helper_ready, request));
}

void diff_write(struct sandbox *sandbox, const char *from, const char *to, const char *path,
                struct op *op)
{
    struct diff_request *request = request_new(sandbox, from, to, op);
    request->path = xasprintf("%s/%s", state_path(), path);
    helper_require(sandbox, FEATURE_PROJECTS, op_then(on_helper_ready, request));
}
