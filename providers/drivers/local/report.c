/* What a sandbox's directory and processes say of it, in the core's terms. */
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/local.h"
#include "providers/drivers/local/process.h"

struct box box_of(const struct sandbox *sandbox)
{
    return box_named(provider_name(sandbox_provider(sandbox)), sandbox_name(sandbox),
                     sandbox_options(sandbox));
}

static void describe(struct sandbox *sandbox, const struct box *box)
{
    cleanup_buf struct buf image = { 0 };
    json_auto_t *record = json_pack("{s:o?}", "directory", json_string(box->path));
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) == 0 && process_is_alive(supervisor))
        json_object_set_new(record, "pid", json_integer(supervisor.pid));
    bool has_image = read_file(box->dir, BOX_IMAGE_NAME, MIB, &image) == 0;
    sandbox_describe(sandbox, &(struct sandbox_report){
                                  .image = has_image ? buf_string(&image) : NULL,
                                  .limits = limits_in_force(box),
                                  .record = record,
                              });
}

void describe_sandbox(struct job *job)
{
    cleanup_options struct options options = { 0 };
    options_merge(&options, sandbox_options(job->sandbox));
    if (job->changes)
        options_merge(&options, job->changes);
    cleanup_box struct box box = box_of(job->sandbox);
    box.options = &options;
    if (box_open(&box, &(struct error){ 0 }) == 0)
        describe(job->sandbox, &box);
}

/* NULL if it stopped because it was asked to. */
static const char *why_stopped(const struct box *box, struct error *why)
{
    cleanup_buf struct buf said = { 0 };
    if (box_has(box, BOX_STOPPED))
        return NULL;
    if (process_load(box, BOX_SUPERVISOR, &(struct host_process){ 0 }) < 0)
        return errno == ESTALE ? "the machine has restarted"
               : errno == EXDEV
                   ? "its state directory is a copy, and its processes are the original's"
                   : "its start failed or was cut short";
    const char *words = strstr(box_log_tail(box, &said), "sbxfs-guest: ");
    error_format(why, EHOSTDOWN, "its supervisor died%s%s", words ? ": " : "", words ? words : "");
    return why->text;
}

void report_sandbox(struct job *job)
{
    struct error why;
    cleanup_box struct box box = box_of(job->sandbox);
    if (box_open(&box, &why) < 0 || !box_has(&box, BOX_FILES)) {
        sandbox_observe(job->sandbox, SB_GONE, "its files are gone");
        return;
    }
    describe(job->sandbox, &box);
    if (!box_is_alive(&box))
        sandbox_observe(job->sandbox, SB_STOPPED, why_stopped(&box, &why));
    else
        sandbox_observe(job->sandbox, box_has(&box, BOX_PAUSED) ? SB_PAUSED : SB_RUNNING, NULL);
}
