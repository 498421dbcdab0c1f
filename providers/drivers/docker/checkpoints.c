/*
 * A fork has its original's checkpoints. They are in the helper's directory, which a commit leaves
 * out, so they travel as an archive. It waits in a file, since it may be larger than memory.
 */
#include "common/file.h"
#include "common/protocol.h"
#include "providers/drivers/docker/docker.h"

#include <sys/mman.h>

enum {
    ARCHIVE_MS = 600000
};

struct carried_checkpoints {
    struct helper_places places;
    size_t next_place;
    int file;
    bool has_file;
    struct span archive; /* its data is NULL until the file is mapped */
};

static void release_carried(struct carried_checkpoints *carried)
{
    helper_places_free(&carried->places);
    if (carried->has_file)
        close_at(&carried->file);
    if (carried->archive.data)
        munmap((void *)carried->archive.data, carried->archive.len);
}

static TASK_VARIABLES(carried_of, struct carried_checkpoints, release_carried);

static void fail_to_keep(struct task *task)
{
    task_fail(task, EREMOTEIO, "cannot keep the original's checkpoints in %s on their way: %s",
              mount_state_path(), strerror(errno));
}

static void keep_bytes(void *task, struct span bytes)
{
    struct carried_checkpoints *carried = carried_of(task);
    carried->archive.len += bytes.len;
    if (write_all(carried->file, bytes) < 0)
        fail_to_keep(task);
}

static void on_downloaded(struct task *task, struct http_reply *reply)
{
    if (reply->status == 404)
        task_repeat(task);
}

static void download(struct task *task)
{
    struct carried_checkpoints *carried = carried_of(task);
    if (carried->next_place == carried->places.count)
        return;
    cleanup_free char *path =
        xasprintf("%s/" GUEST_CHECKPOINTS, carried->places.at[carried->next_place++].dir);
    struct http_request request = {
        .query = PAIRS("path", path),
        .timeout_ms = ARCHIVE_MS,
        .on_bytes = keep_bytes,
        .rules = { { 404 } },
    };
    task_call(task, &request, on_downloaded, "GET /containers/%s/archive",
              dig_text(creation_of(task)->original, "Id"));
}

static void upload_archive(struct task *task)
{
    struct carried_checkpoints *carried = carried_of(task);
    if (!carried->archive.len)
        return;
    void *mapped = mmap(NULL, carried->archive.len, PROT_READ, MAP_SHARED, carried->file, 0);
    if (mapped == MAP_FAILED) {
        fail_to_keep(task);
        return;
    }
    carried->archive.data = mapped;
    struct http_request request = {
        .query = PAIRS("path", GUEST_VOLUME "/" GUEST_SUBDIR),
        .headers = PAIRS("Content-Type", "application/x-tar"),
        .lent_body = carried->archive,
        .timeout_ms = ARCHIVE_MS,
        .takes_any_body = true,
    };
    task_call(task, &request, NULL, "PUT /containers/%s/archive", sandbox_id(task->sandbox));
}

void carry_checkpoints(struct task *task)
{
    static step_fn *const plan[] = { download, upload_archive, NULL };
    if (!task->job->source)
        return;
    struct carried_checkpoints *carried = carried_of(task);
    cleanup_free char *path = xasprintf("%s/fork-XXXXXX", mount_state_path());
    carried->file = mkostemp(path, O_CLOEXEC);
    carried->has_file = true;
    if (carried->file < 0 || unlink(path) < 0) {
        fail_to_keep(task);
        return;
    }
    helper_places_find(&carried->places, creation_of(task)->original, engine_of(task)->is_podman);
    task_enter(task, plan);
}
