/* Reaching the helper's own directory through the engine, which works on a stopped container too.
 */
#include "common/protocol.h"
#include "providers/drivers/docker/docker.h"
#include "providers/kit/tar.h"

struct place_walk {
    struct helper_places places;
    size_t next;
};

static void release_walk(struct place_walk *walk)
{
    helper_places_free(&walk->places);
}

static TASK_VARIABLES(walk_of, struct place_walk, release_walk);

/* NULL after the last. */
static const struct helper_place *next_place(struct task *task)
{
    struct place_walk *walk = walk_of(task);
    if (!walk->places.name)
        helper_places_find(&walk->places, container_of_task(task), engine_of(task)->is_podman);
    return walk->next < walk->places.count ? &walk->places.at[walk->next++] : NULL;
}

static bool has_variable(const json_t *env, const char *assignment)
{
    for (size_t i = 0; i < json_array_size(env); i++)
        if (streq(dig_text(json_array_get(env, i), ""), assignment))
            return true;
    return false;
}

json_t *variables_missing_from(const json_t *inspection, const json_t *variables)
{
    json_t *missing = json_array(), *variable;
    size_t i;
    json_array_foreach (variables, i, variable)
        if (!has_variable(dig(inspection, "Config.Env"), json_string_value(variable)))
            json_array_append(missing, variable);
    return missing;
}

static void on_variables(struct task *task, struct http_reply *reply)
{
    struct archive_member file;
    if (reply->status == 404 || !archive_member(buf_span(&reply->body), 0, &file)) {
        task_repeat(task);
        return;
    }
    json_auto_t *variables = json_array();
    for (const char *variable; (variable = list_next(&file.contents));)
        if (strchr(variable, '=') && json_array_append_new(variables, json_string(variable)) < 0)
            task_fail(task, EINVAL, "one of its variables is not UTF-8, which a container needs");
    creation_of(task)->changed_env = variables_missing_from(container_of_task(task), variables);
}

void fetch_changed_variables(struct task *task)
{
    const struct helper_place *place = next_place(task);
    if (!place)
        return;
    cleanup_free char *path = xasprintf("%s/" GUEST_ENV, place->dir);
    struct http_request request = {
        .query = PAIRS("path", path),
        .takes_any_body = true,
        .rules = { { 404 } },
    };
    task_call(task, &request, on_variables, "GET /containers/%s/archive",
              dig_text(container_of_task(task), "Id"));
}

static void on_replaced(struct task *task, struct http_reply *reply)
{
    if (reply->error.code)
        sandbox_say(task->sandbox, "the helper's files are left in a volume: %s",
                    reply->error.text);
}

/* The API cannot delete, and nothing can be run in a container that has been killed. But a file
 * that is unpacked where a directory is takes its place. */
static void replace_directory(struct task *task, struct http_reply *reply)
{
    const struct place_walk *walk = walk_of(task);
    if (reply->error.code || reply->status == 404) {
        task_repeat(task);
        return;
    }
    cleanup_buf struct buf archive = { 0 };
    tar_add(&archive, &(struct tar_entry){ walk->places.name, 0644, .contents = NO_BYTES });
    tar_end(&archive);
    struct http_request request = {
        .query = PAIRS("path", walk->places.at[walk->next - 1].parent),
        .headers = PAIRS("Content-Type", "application/x-tar"),
        .body = buf_span(&archive),
        .takes_any_body = true,
        .takes_failure = true,
    };
    task_call(task, &request, on_replaced, "PUT /containers/%s/archive", sandbox_id(task->sandbox));
}

void erase_helper(struct task *task)
{
    const struct helper_place *place = sandbox_workspace(task->sandbox) ? next_place(task) : NULL;
    while (place && !place->outlives_container)
        place = next_place(task);
    if (!place)
        return;
    struct http_request request = {
        .query = PAIRS("path", place->dir),
        .takes_failure = true,
        .rules = { { 404 } },
    };
    task_call(task, &request, replace_directory, "HEAD /containers/%s/archive",
              sandbox_id(task->sandbox));
}
