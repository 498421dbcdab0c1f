/* Sandboxes on this machine, made by bubblewrap. What takes time is done by a worker. */
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/local.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/renew.h"
#include "providers/drivers/local/template.h"
#include "providers/drivers/local/toolchains.h"
#include "providers/drivers/local/view.h"

#include <stdio.h>
#include <sys/socket.h>

enum {
    STOP_GRACE_MS = 5000
};

static int check_place(const char *inside, const struct options *options, struct error *err)
{
    bool may_have_image = options_find(options, "image") || options_find(options, "from");
    if (!may_have_image && is_among_programs(inside) && access(inside, F_OK) < 0)
        return error_set(err, EINVAL,
                         "%.200s would be among the host's programs, which are read-only: choose "
                         "another path",
                         inside);
    return check_mount_point(inside, err);
}

static int local_check(struct provider *provider, const char *name, const struct options *options,
                       struct error *err)
{
    if (limits_check(options, err) < 0 || toolchains_check(options, err) < 0 ||
        check_image_beside_from(provider, options, err) < 0)
        return -1;
    if (check_place(view_workspace(options), options, err) < 0)
        return error_prefix(err, "workspace");
    for_each_option (option, options) {
        cleanup_volume struct volume volume = { 0 };
        if (streq(option->key, "volume") && (volume_parse(option->text, &volume, err) < 0 ||
                                             check_place(volume.inside, options, err) < 0))
            return error_prefix(err, "volume");
    }
    return 0;
}

static bool local_has_option(const struct sandbox *sandbox, const struct option_value *option)
{
    return streq(option->key, "tools") ? toolchains_match(sandbox_options(sandbox), option->text)
                                       : has_container_default(sandbox, option);
}

/* Compiles the filter here, so that it is done once and not in every worker. */
static void start_launcher(struct job *job, work_fn *work)
{
    struct error err;
    if (check_spare_descriptors(&err) < 0) {
        job->made_nothing = true;
        job_done(job, &err);
        return;
    }
    unsigned parts = filter_parts(sandbox_options(job->sandbox));
    if (parts)
        filter_program(parts, &(struct span){ 0 }, &(struct error){ 0 });
    worker_start(job, work, describe_sandbox);
}

/* A copy has its source's image, whatever its options say. */
static int copy_first_files(struct job *job, const struct box *box, struct error *err)
{
    const char *from = options_text(box->options, "from", NULL);
    const char *image = options_text(box->options, "image", NULL);
    if (job->source) {
        cleanup_box struct box source = box_of(job->source);
        return box_lock(&source, err) < 0 ? -1 : box_copy(&source, box, err);
    }
    if (from)
        return snapshot_copy(from, box, err);
    int used =
        job->template_key ? template_use(box, job->template_key, job->template_notes, err) : 0;
    if (used < 0)
        return -1;
    job->used_template = used;
    return image ? image_attach(box, image, err) : 0;
}

static int create(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_claim(&box, err) < 0) {
        job->made_nothing = true;
        if (err->code == EEXIST)
            error_format(err, EEXIST, "a forgotten sandbox has that name: write it to ctl/%s.erase",
                         provider_name(job->provider));
        return -1;
    }
    if (copy_first_files(job, &box, err) == 0 && box_make_directories(&box, err) == 0 &&
        box_launch(&box, err) == 0)
        return 0;
    job->made_nothing = box_erase(&box, &(struct error){ 0 }) == 0;
    return -1;
}

static void local_create(struct job *job)
{
    start_launcher(job, create);
}

static bool local_suits_templates(const struct sandbox *sandbox)
{
    return template_suits(sandbox_options(sandbox));
}

static int make_template(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0)
        return -1;
    return template_make(&box, job->template_key, job->template_notes, err);
}

static void local_make_template(struct job *job)
{
    start_launcher(job, make_template);
}

static int destroy(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0 && err->code != ENODEV)
        return -1;
    snapshots_remove_unfinished(box.provider_dir);
    return box_erase(&box, err);
}

static void local_destroy(struct job *job)
{
    worker_start(job, destroy, NULL);
}

static void connect_now(struct job *job)
{
    struct error err;
    cleanup_box struct box box = box_of(job->sandbox);
    int fd = box_open(&box, &err) < 0 ? -1 : box_connect(&box, SOCK_NONBLOCK, &err);
    if (fd >= 0)
        job->stream = stream_from_fds(fd, fd);
    job_done(job, fd < 0 ? &err : NULL);
}

static int renew(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    return box_lock(&box, err) < 0 ? -1 : box_renew(&box, err);
}

static void connect_after_renewal(struct job *job)
{
    describe_sandbox(job);
    connect_now(job);
}

static void local_connect(struct job *job)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_open(&box, &(struct error){ 0 }) == 0 && box_may_need_renewal(&box))
        worker_start_before(job, renew, connect_after_renewal);
    else
        connect_now(job);
}

/* Undoes what a pause or a copy left when it was cut short. */
static int clean_up_interrupted(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->source ? job->source : job->sandbox);
    if (box_lock(&box, err) < 0 || (box_has(&box, BOX_FREEZING) && box_thaw(&box, err) < 0))
        return -1;
    snapshots_remove_unfinished(box.provider_dir);
    return bases_remove_unused(box.provider_dir, err);
}

static void cancel_and_clean_up(struct job *job)
{
    worker_cancel(job);
    worker_start_detached(job, clean_up_interrupted);
}

static int await_renewal(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0)
        return -1;
    unlinkat(box.dir, BOX_RENEWING, 0);
    return 0;
}

/* A sandbox whose files have been deleted is not gone until its processes have been ended too. */
static void local_inspect(struct job *job)
{
    struct error err;
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_open(&box, &err) < 0 && err.code != ENODEV) {
        job_done(job, ERROR(EREMOTEIO, "%s", err.text));
    } else if (sandbox_state(job->sandbox) == SB_CREATING) {
        job_done(job, NULL); /* Its files may be yet to come. */
    } else if (box.dir < 0 || (faccessat(box.dir, BOX_FILES, F_OK, 0) < 0 && errno == ENOENT)) {
        worker_start(job, destroy, report_sandbox);
    } else if (box_has(&box, BOX_RENEWING)) {
        worker_start(job, await_renewal, report_sandbox);
    } else {
        if (box_has(&box, BOX_FREEZING))
            worker_start_detached(job, clean_up_interrupted);
        report_sandbox(job);
        job_done(job, NULL);
    }
}

static int stop(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0 || box_halt(&box, STOP_GRACE_MS, err) < 0)
        return -1;
    box_mark(&box, BOX_STOPPED, err); /* if this fails, only `reason` in info is off */
    return 0;
}

static void local_stop(struct job *job)
{
    worker_start(job, stop, describe_sandbox);
}

static int start(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0)
        return -1;
    if (!box_has(&box, BOX_FILES))
        return error_set(err, ENODEV, "its files are gone");
    if (box_is_alive(&box))
        return box_thaw(&box, err);
    return box_halt(&box, 0, err) < 0 || box_make_directories(&box, err) < 0
               ? -1
               : box_launch(&box, err);
}

static void local_start(struct job *job)
{
    start_launcher(job, start);
}

static int pause_box(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0 || box_freeze(&box, err) < 0)
        return -1;
    if (renameat(box.dir, BOX_FREEZING, box.dir, BOX_PAUSED) < 0)
        return error_errno(err, "cannot make %s/" BOX_PAUSED, box.path);
    return 0;
}

static void local_pause(struct job *job)
{
    job->cancel = cancel_and_clean_up;
    worker_start(job, pause_box, NULL);
}

static int resume(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0)
        return -1;
    if (!box_is_alive(&box))
        return error_set(err, EHOSTDOWN, "its supervisor died while it was paused: start it");
    return box_thaw(&box, err);
}

static void local_resume(struct job *job)
{
    worker_start(job, resume, NULL);
}

static int snapshot(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    return box_lock(&box, err) < 0 ? -1 : snapshot_take(&box, job->name, err);
}

static int local_check_verb(const struct sandbox *sandbox, const char *verb, struct error *err)
{
    bool is_fork = streq(verb, "fork");
    if (!is_fork && !streq(verb, "snapshot"))
        return 0;
    return check_copy(sandbox_options(sandbox), sandbox_workspace(sandbox), is_fork, err);
}

static void local_snapshot(struct job *job)
{
    job->cancel = cancel_and_clean_up;
    worker_start(job, snapshot, NULL);
}

static void local_fork(struct job *job)
{
    job->cancel = cancel_and_clean_up;
    start_launcher(job, create);
}

static const struct option_def options[] = {
    { "shm", OPTION_SIZE, OPTION_POSITIVE },
    { "tools", .usual = "none" },
    { 0 },
};

const struct driver local_driver = {
    .name = "local",
    .is_always_there = true,
    .stays_linked = true,
    .forks_take_options = true,
    .starts_only_helper = true,
    .is_on_this_host = true,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_PIDS | TAKES_NETWORK |
                TAKES_PROFILE | TAKES_VOLUME,
    .changes = TAKES_CPUS | TAKES_MEMORY | TAKES_PIDS | TAKES_NETWORK,
    .options = options,
    .verbs = local_verbs,
    .check = local_check,
    .check_verb = local_check_verb,
    .has_option = local_has_option,
    .inspect = local_inspect,
    .create = local_create,
    .connect = local_connect,
    .destroy = local_destroy,
    .stop = local_stop,
    .start = local_start,
    .pause = local_pause,
    .resume = local_resume,
    .snapshot = local_snapshot,
    .fork = local_fork,
    .set = local_set,
    .suits_templates = local_suits_templates,
    .make_template = local_make_template,
};
