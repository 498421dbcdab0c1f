/* Sandboxes on this machine, made by bubblewrap. What takes time is done by a worker. */
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"
#include "providers/drivers/local/worker.h"
#include "providers/sandbox/sandbox.h"

#include <stdio.h>
#include <sys/socket.h>

enum {
    STOP_GRACE_MS = 5000,
    LEAST_MEMORY = 4 * MIB,
    LEAST_CPUS = 10, /* in thousandths: the kernel's shortest quota */
};

static struct box box_of(const struct sandbox *sandbox)
{
    return box_named(sandbox->provider->name, sandbox->name, &sandbox->options);
}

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
    if (options_number(options, "memory", LEAST_MEMORY) < LEAST_MEMORY)
        return error_set(err, EINVAL, "memory: the least is 4M, and a bare number counts bytes");
    if (options_number(options, "cpus", LEAST_CPUS) < LEAST_CPUS)
        return error_set(err, EINVAL, "cpus: the least is 0.01");
    if (check_image_beside_from(provider, options, err) < 0)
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

static void note_facts(struct sandbox *sandbox, const struct box *box)
{
    cleanup_buf struct buf image = { 0 };
    json_t *record = json_pack("{s:o?}", "directory", json_string(box->path));
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) == 0 && process_is_alive(supervisor))
        json_object_set_new(record, "pid", json_integer(supervisor.pid));
    json_object_set_new(sandbox->facts, "provider", record);
    json_object_set_new(sandbox->facts, "limits", limits_describe(box));
    if (read_file(box->dir, BOX_IMAGE_NAME, MIB, &image) == 0)
        json_object_set_new(sandbox->facts, "image", json_string(buf_string(&image)));
}

static void note_change(struct job *job)
{
    cleanup_options struct options options = { 0 };
    options_merge(&options, &job->sandbox->options);
    if (job->changes)
        options_merge(&options, job->changes);
    cleanup_box struct box box = box_of(job->sandbox);
    box.options = &options;
    if (box_open(&box, &(struct error){ 0 }) == 0)
        note_facts(job->sandbox, &box);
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
    unsigned parts = filter_parts(&job->sandbox->options);
    if (parts)
        filter_program(parts, &(struct span){ 0 }, &(struct error){ 0 });
    worker_start(job, work, note_change);
}

/* A copy has its source's image, whatever its options say. */
static int fill(const struct job *job, const struct box *box, struct error *err)
{
    const char *from = options_text(box->options, "from", NULL);
    const char *image = options_text(box->options, "image", NULL);
    if (job->source) {
        cleanup_box struct box source = box_of(job->source);
        return box_lock(&source, err) < 0 ? -1 : box_copy(&source, box, err);
    }
    if (from)
        return snapshot_copy(from, box, err);
    return image ? image_attach(box, image, err) : 0;
}

static int create(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_claim(&box, err) < 0) {
        job->made_nothing = true;
        if (err->code == EEXIST)
            error_format(err, EEXIST, "a forgotten sandbox has that name: write it to ctl/%s.erase",
                         job->provider->name);
        return -1;
    }
    if (fill(job, &box, err) == 0 && box_furnish(&box, err) == 0 && box_launch(&box, err) == 0)
        return 0;
    job->made_nothing = box_erase(&box, &(struct error){ 0 }) == 0;
    return -1;
}

static void local_create(struct job *job)
{
    start_launcher(job, create);
}

static int destroy(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0 && err->code != ENODEV)
        return -1;
    return box_erase(&box, err);
}

static void local_destroy(struct job *job)
{
    worker_start(job, destroy, NULL);
}

static void local_connect(struct job *job)
{
    struct error err;
    cleanup_box struct box box = box_of(job->sandbox);
    int fd = box_open(&box, &err) < 0 ? -1 : box_connect(&box, SOCK_NONBLOCK, &err);
    if (fd >= 0)
        job->stream = stream_from_fds(fd, fd);
    job_done(job, fd < 0 ? &err : NULL);
}

/* NULL if it was asked to. */
static const char *why_stopped(const struct box *box, struct error *why)
{
    cleanup_buf struct buf said = { 0 };
    if (box_has(box, BOX_STOPPED))
        return NULL;
    if (process_load(box, BOX_SUPERVISOR, &(struct host_process){ 0 }) < 0)
        return errno == ESTALE ? "the machine has restarted" : "its start failed or was cut short";
    const char *words = strstr(box_last_words(box, &said), "sbxfs-guest: ");
    error_format(why, EHOSTDOWN, "its supervisor died%s%s", words ? ": " : "", words ? words : "");
    return why->text;
}

static void observe(struct job *job)
{
    struct error why;
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_open(&box, &why) < 0 || !box_has(&box, BOX_FILES)) {
        sandbox_observe(job->sandbox, SB_GONE, "its files are gone");
        return;
    }
    note_facts(job->sandbox, &box);
    if (!box_is_alive(&box))
        sandbox_observe(job->sandbox, SB_STOPPED, why_stopped(&box, &why));
    else
        sandbox_observe(job->sandbox, box_has(&box, BOX_PAUSED) ? SB_PAUSED : SB_RUNNING, NULL);
}

/* Undoes what a pause or a copy left when it was cut short. */
static int mend(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->source ? job->source : job->sandbox);
    if (box_lock(&box, err) < 0 || (box_has(&box, BOX_FREEZING) && box_thaw(&box, err) < 0))
        return -1;
    return job->name ? snapshot_abandon(box.shelf, job->name, err) : 0;
}

static void cancel_and_mend(struct job *job)
{
    worker_cancel(job);
    worker_start_detached(job, mend);
}

/* It is not gone until its processes are, so they follow their files. */
static void local_inspect(struct job *job)
{
    struct error err;
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_open(&box, &err) < 0 && err.code != ENODEV) {
        job_done(job, ERROR(EREMOTEIO, "%s", err.text));
    } else if (box.dir < 0 || (faccessat(box.dir, BOX_FILES, F_OK, 0) < 0 && errno == ENOENT)) {
        worker_start(job, destroy, observe);
    } else {
        if (box_has(&box, BOX_FREEZING))
            worker_start_detached(job, mend);
        observe(job);
        job_done(job, NULL);
    }
}

static int stop(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_lock(&box, err) < 0 || box_halt(&box, STOP_GRACE_MS, err) < 0)
        return -1;
    box_mark(&box, BOX_STOPPED, err); /* a full disk costs only the reason's wording */
    return 0;
}

static void local_stop(struct job *job)
{
    worker_start(job, stop, note_change);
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
    return box_halt(&box, 0, err) < 0 || box_furnish(&box, err) < 0 ? -1 : box_launch(&box, err);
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
    job->cancel = cancel_and_mend;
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

static int set_network(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    const char *network = options_text(job->changes, "network", "none");
    if (box_lock(&box, err) < 0)
        return -1;
    if (!box_is_alive(&box))
        return 0;
    if (streq(network, "host") || box_option_is(&box, "network", "host"))
        return error_set(err, EOPNOTSUPP,
                         "network cannot change to or from host while it runs: stop it first");
    if (network_down(&box, err) < 0)
        return -1;
    return streq(network, "outbound") ? network_up(&box, err) : 0;
}

static void local_set(struct job *job)
{
    const char *network = options_text(&job->sandbox->options, "network", "none");
    if (streq(options_text(job->changes, "network", network), network))
        job_done(job, NULL);
    else
        worker_start(job, set_network, note_change);
}

static int snapshot(struct job *job, struct error *err)
{
    cleanup_box struct box box = box_of(job->sandbox);
    return box_lock(&box, err) < 0 ? -1 : snapshot_take(&box, job->name, err);
}

/* Ends the job if the copy would not be a true one. */
static bool refuses_copy(struct job *job, const struct sandbox *original)
{
    struct error err;
    if (check_copy(&original->options, original->workspace, job->source, &err) == 0)
        return false;
    job->made_nothing = true;
    job_done(job, &err);
    return true;
}

static void local_snapshot(struct job *job)
{
    if (refuses_copy(job, job->sandbox))
        return;
    job->cancel = cancel_and_mend;
    worker_start(job, snapshot, NULL);
}

static void local_fork(struct job *job)
{
    if (refuses_copy(job, job->source))
        return;
    job->cancel = cancel_and_mend;
    start_launcher(job, create);
}

static int list_snapshots(struct job *job, struct error *err)
{
    cleanup_free char *shelf = shelf_of(job->provider->name);
    if (job->words->count > 1 ||
        (job->words->count && strcasecmp(job->words->word[0], "list") != 0))
        return error_set(err, EINVAL, "write 'list', or nothing");
    return snapshots_list(shelf, &job->result, err);
}

static void local_list_snapshots(struct job *job)
{
    worker_start(job, list_snapshots, NULL);
}

static int delete_snapshots(struct job *job, struct error *err)
{
    cleanup_free char *shelf = shelf_of(job->provider->name);
    int result = job->words->count ? 0 : error_set(err, EINVAL, "name a snapshot");
    for (size_t i = 0; i < job->words->count && result == 0; i++)
        result = snapshot_delete(shelf, job->words->word[i], err);
    return result;
}

static void local_delete_snapshots(struct job *job)
{
    worker_start(job, delete_snapshots, NULL);
}

/* Nothing lists a sandbox whose record was dropped, so nothing else can destroy it. */
static int erase_forgotten(struct job *job, struct error *err)
{
    const char *name = job->words->count == 1 ? job->words->word[0] : "";
    if (check_name("sandbox", name, err) < 0)
        return -1;
    if (sandbox_find(job->provider, name))
        return error_set(err, EINVAL, "%s has not been forgotten: use its ctl/destroy", name);
    cleanup_box struct box box = box_named(job->provider->name, name, NULL);
    return box_lock(&box, err) < 0 ? -1 : box_erase(&box, err);
}

static void local_erase(struct job *job)
{
    worker_start(job, erase_forgotten, NULL);
}

static const struct driver_verb verbs[] = {
    { "erase", "NAME: destroy a sandbox that has been forgotten", true, local_erase },
    { "snapshots", "[list]: then read each snapshot's name, source and time", true,
      local_list_snapshots },
    { "delete-snapshot", "NAME...: delete these snapshots", true, local_delete_snapshots },
    { 0 },
};

static const struct option_def options[] = { { "shm", OPTION_SIZE, OPTION_POSITIVE }, { 0 } };

const struct driver local_driver = {
    .name = "local",
    .is_always_there = true,
    .stays_linked = true,
    .starts_only_helper = true,
    .is_on_this_host = true,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_PIDS | TAKES_NETWORK |
                TAKES_PROFILE | TAKES_VOLUME,
    .changes = TAKES_NETWORK,
    .options = options,
    .verbs = verbs,
    .check = local_check,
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
};
