/* Putting files into a container through the engine, which needs nothing of the image. */
#include "providers/drivers/docker/docker.h"

#include "providers/kit/guest_image.h"
#include "providers/kit/tar.h"

TASK_VARIABLES(user_of, struct container_user, NULL);

static void keep_ids(struct task *task, const char *uid, const char *gid)
{
    *user_of(task) = (struct container_user){ (unsigned)strtoul(uid, NULL, 10),
                                              (unsigned)strtoul(gid, NULL, 10) };
}

/* The reply is a tar of one file, so a line begins after a newline or after a header's zeros. */
static void search_passwd(struct task *task, struct http_reply *reply)
{
    const char *user = dig_text(container_of_task(task), "Config.User");
    const char *text = buf_string(&reply->body), *end = text + reply->body.len;
    size_t len = strcspn(user, ":");
    for (; text < end; text += strcspn(text, "\n") + 1) {
        const char *uid =
            strncmp(text, user, len) == 0 && text[len] == ':' ? strchr(text + len + 1, ':') : NULL;
        const char *gid = uid ? strchr(uid + 1, ':') : NULL;
        if (gid) {
            keep_ids(task, uid + 1, gid + 1);
            return;
        }
    }
    task_fail(task, EINVAL, "the container's user '%.80s' is not in its /etc/passwd", user);
}

void find_user(struct task *task)
{
    const char *user = dig_text(container_of_task(task), "Config.User");
    const char *after_number = user + strspn(user, "0123456789");
    struct http_request request = {
        .query = PAIRS("path", "/etc/passwd"),
        .takes_any_body = true,
        .rules = { { 404 } },
    };
    if (strchr(":", *after_number) || streq(user, "root"))
        keep_ids(task, user, after_number + (*after_number == ':'));
    else
        task_call(task, &request, search_passwd, "GET /containers/%s/archive",
                  sandbox_id(task->sandbox));
}

void pack_helper(struct buf *archive, const struct task *task, const char *name,
                 const struct guest_image *helper)
{
    cleanup_free char *dir = xasprintf("%s/", name);
    cleanup_free char *file = xasprintf("%s%s", dir, helper->file_name);
    unsigned uid = user_of(task)->uid, gid = user_of(task)->gid;
    tar_add(archive, &(struct tar_entry){ dir, 0700, uid, gid, NO_BYTES });
    tar_add(archive, &(struct tar_entry){ file, 0755, uid, gid, helper->bytes });
}

void upload(struct task *task, const char *parent, struct buf *archive, reply_fn *then)
{
    tar_end(archive);
    struct http_request request = {
        .query = PAIRS("path", parent, "noOverwriteDirNonDir", "1"),
        .headers = PAIRS("Content-Type", "application/x-tar"),
        .body = buf_span(archive),
        .takes_any_body = true,
        .takes_failure = then != NULL,
    };
    task_call(task, &request, then, "PUT /containers/%s/archive", sandbox_id(task->sandbox));
}
