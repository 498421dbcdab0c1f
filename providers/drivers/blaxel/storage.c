/* Volumes and drives, which the control plane keeps alike, and drives' mounts in a sandbox. */
#include "providers/drivers/blaxel/blaxel.h"

#include <inttypes.h>

struct storage_kind {
    const char *path;
};

static TASK_VARIABLES(kind_of, struct storage_kind, NULL);

static void of_volumes(struct task *task)
{
    kind_of(task)->path = "volumes";
}

static void of_drives(struct task *task)
{
    kind_of(task)->path = "drives";
}

static void check_operand(struct task *task)
{
    struct error err;
    if (blaxel_check_name(form_operand(task, 0), &err) < 0)
        task_end(task, &err);
}

static void need_size(struct task *task)
{
    if (options_number(form_options(task), "size", 0) < MIB)
        task_fail(task, EINVAL, "a volume needs a size, such as size=1G");
}

static void on_created(struct task *task, struct http_reply *reply)
{
    if (!streq(dig_text(reply->json, "metadata.name"), form_operand(task, 0)))
        task_fail(task, EREMOTEIO, "Blaxel answered %d, but did not describe it", reply->status);
    else if (blaxel_status_is(reply->json, "FAILED"))
        task_fail(task, EREMOTEIO, "Blaxel reports FAILED: %s",
                  blaxel_last_event(reply->json) ?: "no reason was given");
}

static void ask_to_create(struct task *task)
{
    const struct options *given = form_options(task);
    uint64_t megabytes = options_number(given, "size", 0) / MIB;
    struct http_request request = {
        .json = json_pack(
            "{s:{s:s}, s:{s:s*, s:o*}}", "metadata", "name", form_operand(task, 0), "spec",
            "region",
            options_text(given, "region", blaxel_region(provider_defaults(task->provider))), "size",
            megabytes ? json_integer((json_int_t)megabytes) : NULL),
        .rules = { { 400, EINVAL }, { 409, EEXIST } },
    };
    task_call(task, &request, on_created, "POST /%s", kind_of(task)->path);
}

static void ask_to_delete(struct task *task)
{
    struct http_request request = { .rules = { { 404, ENOENT }, { 409, EBUSY } } };
    task_call(task, &request, NULL, "DELETE /%s/%s", kind_of(task)->path, form_operand(task, 0));
}

static void check_gone(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        task_fail(task, ETIMEDOUT, "the deletion is not confirmed: %s", reply->error.text);
    else if (reply->status != 404 && !blaxel_status_is(reply->json, "TERMINATED"))
        task_repeat(task);
}

static void await_deletion(struct task *task)
{
    struct http_request request = { .takes_failure = true, .rules = { { 404 } } };
    task_call(task, &request, check_gone, "GET /%s/%s", kind_of(task)->path, form_operand(task, 0));
}

static void report(struct task *task, json_t *item)
{
    int64_t megabytes = dig_number(item, "spec.size", 0);
    cleanup_free char *size = megabytes ? xasprintf("%" PRId64 "M", megabytes) : xstrdup("");
    form_answer(task, dig_text(item, "metadata.name"), dig_text(item, "spec.region"),
                dig_text(item, "status"), size, dig_text(item, "state.attachedTo"));
}

static void report_all(struct task *task)
{
    rest_each(task, NULL, report, NULL, "GET /%s?limit=200", kind_of(task)->path);
}

static const struct option_def volume_options[] = { { "size", OPTION_SIZE }, { "region" }, { 0 } };
static const struct option_def drive_options[] = { { "region" }, { 0 } };

static const struct form volume_forms[] = {
    { "create", 1, PLAN(of_volumes, check_operand, need_size, ask_to_create), volume_options },
    { "delete", 1, PLAN(of_volumes, check_operand, ask_to_delete, await_deletion) },
    { "list", 0, PLAN(of_volumes, report_all) },
    { 0 },
};

static const struct form drive_forms[] = {
    { "create", 1, PLAN(of_drives, check_operand, ask_to_create), drive_options },
    { "delete", 1, PLAN(of_drives, check_operand, ask_to_delete, await_deletion) },
    { "list", 0, PLAN(of_drives, report_all) },
    { 0 },
};

FORM_JOB(blaxel_volume_verb, volume_forms, VOLUME_USAGE)
FORM_JOB(blaxel_drive_verb, drive_forms, DRIVE_USAGE)

/* NAME/ctl/drive */

static void check_success(struct task *task, struct http_reply *reply)
{
    if (!dig_flag(reply->json, "success"))
        task_fail(task, EREMOTEIO, "Blaxel answered %d, but not with success: %s", reply->status,
                  dig_text(reply->json, "message"));
    else if (options_number(form_options(task), "ro", false) && !dig_flag(reply->json, "readOnly"))
        task_fail(task, EOPNOTSUPP, "this sandbox cannot enforce ro, and has mounted it writable");
}

static bool is_absolute(struct task *task, const char *path)
{
    if (path[0] != '/' || !path[1])
        task_fail(task, EINVAL, "'%.80s' is not an absolute path below /", path);
    return path[0] == '/' && path[1];
}

static void ask_to_mount(struct task *task)
{
    struct http_request request = { blaxel_route(task->sandbox)->data_plane,
                                    .rules = { { 400, EINVAL } } };
    if (!is_absolute(task, form_operand(task, 1)))
        return;
    request.json = json_pack("{s:s, s:s, s:b}", "driveName", form_operand(task, 0), "mountPath",
                             form_operand(task, 1), "readOnly",
                             (int)options_number(form_options(task), "ro", false));
    task_call(task, &request, check_success, "POST /drives/mount");
}

static void ask_to_unmount(struct task *task)
{
    struct http_request request = { blaxel_route(task->sandbox)->data_plane };
    if (is_absolute(task, form_operand(task, 0)))
        task_call(task, &request, check_success, "DELETE /drives/mount/%s",
                  form_operand(task, 0) + 1);
}

static void report_mount(struct task *task, json_t *mount)
{
    form_answer(task, dig_text(mount, "driveName"), dig_text(mount, "mountPath"),
                dig_flag(mount, "readOnly") ? "ro" : "rw");
}

static void report_mounts(struct task *task)
{
    static const struct paging paging = { "mounts", .each = report_mount };
    task_list(task, &(struct http_request){ blaxel_route(task->sandbox)->data_plane }, &paging,
              NULL, "GET /drives/mount");
}

#define INSIDE(step) PLAN(rest_fetch, rest_need_running, blaxel_locate, step)

static const struct option_def mount_options[] = { { "ro", OPTION_FLAG }, { 0 } };
static const struct form mount_forms[] = {
    { "mount", 2, INSIDE(ask_to_mount), mount_options },
    { "unmount", 1, INSIDE(ask_to_unmount) },
    { "list", 0, INSIDE(report_mounts) },
    { 0 },
};

FORM_JOB(blaxel_mount_verb, mount_forms, MOUNT_USAGE)
