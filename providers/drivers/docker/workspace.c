/*
 * A new container's workspace. Engines and image builders make a missing directory for root, even
 * where the container has another user, so one that is missing or empty is given to that user. One
 * that the image has filled, and one of the host, keep their owner.
 */
#include "providers/drivers/docker/docker.h"
#include "providers/kit/tar.h"

#include <sys/stat.h>

enum {
    LISTING_MAX = MIB, /* far more than the headers of two members take */
};

struct workspace_listing {
    struct buf archive; /* the start of it */
};

static void release_listing(struct workspace_listing *listing)
{
    buf_free(&listing->archive);
}

static TASK_VARIABLES(listing_of, struct workspace_listing, release_listing);

static void on_listing(void *owner, struct span bytes)
{
    struct buf *archive = &listing_of(owner)->archive;
    buf_add_span(archive, bytes);
    if (archive_member(buf_span(archive), 1, &(struct archive_member){ 0 }) ||
        archive->len > LISTING_MAX)
        task_sleep(owner, 0); /* it is not empty, so drop the call and go on */
}

/* The present owner is not asked after, since Podman's archive names the user whoever that is. */
static void on_whole_listing(struct task *task, struct http_reply *reply)
{
    struct archive_member found = { .is_directory = true, .mode = 0755 };
    archive_member(buf_span(&listing_of(task)->archive), 0, &found);
    if (!found.is_directory || (found.mode & S_IWOTH))
        return;
    cleanup_free char *name = xasprintf("%s/", workspace_of(container_of_task(task)) + 1);
    cleanup_buf struct buf archive = { 0 };
    tar_add(&archive, &(struct tar_entry){ name, found.mode | S_IRWXU, user_of(task)->uid,
                                           user_of(task)->gid, NO_BYTES });
    upload(task, "/", &archive, NULL);
}

void provide_workspace(struct task *task)
{
    const json_t *container = container_of_task(task);
    const char *workspace = workspace_of(container);
    const json_t *mount = mount_holding(container, workspace);
    bool is_on_host_or_read_only =
        mount ? !streq(dig_text(mount, "Type"), "volume") || !dig_flag(mount, "RW")
              : dig_flag(container, "HostConfig.ReadonlyRootfs");
    /* Root can write anywhere, and the helper makes a directory that is missing. */
    if (user_of(task)->uid == 0 || is_on_host_or_read_only || streq(workspace, "/"))
        return;
    struct http_request request = {
        .query = PAIRS("path", workspace),
        .rules = { { 404 } },
        .on_bytes = on_listing,
    };
    task_call(task, &request, on_whole_listing, "GET /containers/%s/archive",
              sandbox_id(task->sandbox));
}
