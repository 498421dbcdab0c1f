/* Finding an image, and pulling it with its progress in the journal. */
#include "providers/drivers/docker/docker.h"

enum {
    PROGRESS_EVERY_MS = 2000
};

char *repository_of(const char *reference)
{
    size_t len = strcspn(reference, "/");
    bool has_host = reference[len] && (strcspn(reference, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") < len ||
                                       after_prefix(reference, "localhost/"));
    const char *path = has_host ? reference + len + 1 : reference;
    int path_len = (int)strcspn(path, ":@");
    if (has_host && !after_prefix(reference, "docker.io/") &&
        !after_prefix(reference, "index.docker.io/"))
        return xasprintf("%.*s/%.*s", (int)len, reference, path_len, path);
    return xasprintf("docker.io/%s%.*s", strchr(path, '/') ? "" : "library/", path_len, path);
}

static void note_image(struct task *task, struct http_reply *reply)
{
    if (reply->status != 404)
        json_object_set(task->notes, "image", reply->json);
}

static void inspect_image(struct task *task, int code_if_missing)
{
    struct http_request request = { .rules = { { 400, EINVAL }, { 404, code_if_missing } } };
    task_call(task, &request, note_image, "GET /images/%s/json", task_noted(task, "reference"));
}

void fetch_image(struct task *task)
{
    inspect_image(task, EREMOTEIO);
}

/* Registries' refusals reach us as words, under whatever status. */
static void fail_pull(struct task *task, int code, const char *words)
{
    static const char *const refusals[] = { "unauthorized", "authentication required",
                                            "no basic auth", "access denied", "denied: " };
    for_each_row (refusal, refusals)
        if (strcasestr(words, *refusal))
            code = EACCES;
    task_fail(task, code, "cannot pull %.120s: %s", task_noted(task, "reference"), words);
}

static void on_progress(void *owner, json_t *line)
{
    struct task *task = owner;
    const char *error = dig_text(line, dig(line, "errorDetail") ? "errorDetail.message" : "error");
    const char *layer = dig_text(line, "id"), *status = dig_text(line, "status");
    int64_t done = dig_number(line, "progressDetail.current", 0), now = (int64_t)monotonic_ms();
    int64_t total = dig_number(line, "progressDetail.total", 0);
    if (*error) {
        fail_pull(task, EREMOTEIO, error);
    } else if (total <= 0 && done <= 0 && *status) {
        sandbox_say(task->sandbox, "%.80s%s%.300s", layer, *layer ? ": " : "", status);
    } else if (total > 0 && now - dig_number(task->notes, "said_at", 0) >= PROGRESS_EVERY_MS) {
        json_object_set_new(task->notes, "said_at", json_integer(now));
        sandbox_say(task->sandbox, "%.80s: %.80s, %.1f of %.1f MB", layer, status,
                    (double)done / 1e6, (double)total / 1e6);
    }
}

static void on_pulled(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        fail_pull(task, reply->error.code, reply->error.text);
}

static void pull(struct task *task)
{
    const char *reference = task_noted(task, "reference"), *login = task_noted(task, "login");
    const char *slash = strrchr(reference, '/');
    bool has_version = strpbrk(slash ? slash : reference, ":@");
    struct http_request request = {
        /* With no tag, an engine pulls them all. */
        .query = PAIRS("fromImage", reference, "tag", has_version ? NULL : "latest"),
        .headers = PAIRS("X-Registry-Auth", *login ? login : NULL),
        .timeout_ms = HTTP_NO_DEADLINE, /* create-timeout bounds it */
        .takes_failure = true,
        .on_line = on_progress,
    };
    sandbox_say(task->sandbox, "pulling %s", reference);
    task_call(task, &request, on_pulled, "POST /images/create");
}

static void look_for_image(struct task *task)
{
    inspect_image(task, 0);
}

static void pull_if_wanted(struct task *task)
{
    static step_fn *const plan[] = { find_login, pull, fetch_image, NULL };
    const char *policy = options_text(&task->sandbox->options, "pull", "missing");
    const char *snapshot = options_text(&task->sandbox->options, "from", NULL);
    bool is_there = dig(task->notes, "image");
    if (snapshot && !is_there)
        task_fail(task, EINVAL, "there is no snapshot '%.80s'", snapshot);
    else if (streq(policy, "never") && !is_there)
        task_fail(task, EINVAL, "%s has no image %.200s, and pull=never", task->endpoint->name,
                  task_noted(task, "reference"));
    else if (!snapshot && (streq(policy, "always") || !is_there))
        task_switch(task, plan);
}

void obtain_image(struct task *task)
{
    static step_fn *const plan[] = { look_for_image, pull_if_wanted, NULL };
    task_enter(task, plan);
}
