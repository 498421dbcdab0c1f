/* Finding an image, and pulling it with its progress in the journal. */
#include "providers/drivers/docker/docker.h"

enum {
    PROGRESS_EVERY_MS = 2000
};

static void release_search(struct image_search *search)
{
    free(search->reference);
    json_decref(search->inspection);
    free(search->login);
}

TASK_VARIABLES(image_of, struct image_search, release_search);

static void keep_image(struct task *task, struct http_reply *reply)
{
    json_decref(image_of(task)->inspection);
    image_of(task)->inspection = reply->status == 404 ? NULL : json_incref(reply->json);
}

static void inspect_image(struct task *task, int code_if_missing)
{
    struct http_request request = { .rules = { { 400, EINVAL }, { 404, code_if_missing } } };
    task_call(task, &request, keep_image, "GET /images/%s/json", image_of(task)->reference);
}

void fetch_image(struct task *task)
{
    inspect_image(task, EREMOTEIO);
}

/* An engine passes a registry's refusal on only as text, under any status. */
static void fail_pull(struct task *task, int code, const char *words)
{
    static const char *const refusals[] = { "unauthorized", "authentication required",
                                            "no basic auth", "access denied", "denied: " };
    for_each_row (refusal, refusals)
        if (strcasestr(words, *refusal))
            code = EACCES;
    task_fail(task, code, "cannot pull %.120s: %s", image_of(task)->reference, words);
}

static void on_progress(void *owner, json_t *line)
{
    struct task *task = owner;
    const char *error = dig_text(line, dig(line, "errorDetail") ? "errorDetail.message" : "error");
    const char *layer = dig_text(line, "id"), *status = dig_text(line, "status");
    int64_t done = dig_number(line, "progressDetail.current", 0);
    int64_t total = dig_number(line, "progressDetail.total", 0);
    if (*error) {
        fail_pull(task, EREMOTEIO, error);
    } else if (total <= 0 && done <= 0 && *status) {
        sandbox_say(task->sandbox, "%.80s%s%.300s", layer, *layer ? ": " : "", status);
    } else if (total > 0 &&
               monotonic_ms() - image_of(task)->progress_said_at >= PROGRESS_EVERY_MS) {
        image_of(task)->progress_said_at = monotonic_ms();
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
    const char *reference = image_of(task)->reference, *login = image_of(task)->login;
    const char *slash = strrchr(reference, '/');
    bool has_version = strpbrk(slash ? slash : reference, ":@");
    struct http_request request = {
        /* With no tag, an engine pulls them all. */
        .query = PAIRS("fromImage", reference, "tag", has_version ? NULL : "latest"),
        .headers = PAIRS("X-Registry-Auth", login),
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
    const char *policy = options_text(sandbox_options(task->sandbox), "pull", "missing");
    const char *snapshot = options_text(sandbox_options(task->sandbox), "from", NULL);
    bool is_there = image_of(task)->inspection;
    if (snapshot && !is_there)
        task_fail(task, EINVAL, "there is no snapshot '%.80s'", snapshot);
    else if (streq(policy, "never") && !is_there)
        task_fail(task, EINVAL, "%s has no image %.200s, and pull=never", task->endpoint->name,
                  image_of(task)->reference);
    else if (!snapshot && (streq(policy, "always") || !is_there))
        task_switch(task, plan);
}

void obtain_image(struct task *task)
{
    static step_fn *const plan[] = { look_for_image, pull_if_wanted, NULL };
    task_enter(task, plan);
}
