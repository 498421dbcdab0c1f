#include "tools/sbxfs/activity.h"

#include "common/file.h"
#include "common/text.h"

#include <stdio.h>

static void read_last_line(const char *sandbox_dir, struct activity *activity)
{
    char tail[4 * KIB];
    cleanup_close int fd = open_in(sandbox_dir, "journal/output", O_RDONLY, &(struct error){ 0 });
    off_t from = MAX(0, lseek(fd, 0, SEEK_END) - (off_t)sizeof tail);
    ssize_t got = pread(fd, tail, sizeof tail, from);
    struct span rest = { tail, (size_t)MAX(got, 0) }, line = NO_BYTES;
    while (text_next_line(&rest, &line))
        continue;
    snprintf(activity->last_line, sizeof activity->last_line, "%.*s", (int)line.len, line.data);
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static double cpu_ms(const json_t *info)
{
    return number_at(info, "measured_cpu_ms");
}

/* Keeps the rate in `info`, since the next look may find the same measurement. */
static void add_usage(json_t *info, json_t *before, struct activity *activity)
{
    if (!json_is_number(json_object_get(info, "memory")))
        return;
    activity->memory = MAX(activity->memory, 0) + (int64_t)number_at(info, "memory");
    int64_t then = time_at(before, "measured_at") ?: time_at(info, "started_at");
    int64_t elapsed_ms = time_at(info, "measured_at") - then;
    double percent = elapsed_ms > 0
                         ? 100 * MAX(0, cpu_ms(info) - cpu_ms(before)) / (double)elapsed_ms
                         : number_at(before, "percent");
    json_object_set_new(info, "percent", json_real(percent));
    activity->cpu_percent = MAX(activity->cpu_percent, 0) + percent;
}

/* Whether there is such a run. The memo gets the info of one that has processes. */
static bool add_run(const char *sandbox_dir, const char *id, const json_t *last_memo, json_t *memo,
                    struct activity *activity)
{
    cleanup_free char *dir = xasprintf("%s/runs/%s", sandbox_dir, id);
    json_auto_t *info = read_json(dir, "info", &(struct error){ 0 });
    if (streq(dig_text(info, "status"), "running") || dig_number(info, "processes_left", 0)) {
        activity->live_runs++;
        add_usage(info, json_object_get(last_memo, id), activity);
        json_object_set(memo, id, info);
    }
    return info;
}

void activity_measure(const char *sandbox_dir, const json_t *info, json_t *memo,
                      struct activity *activity)
{
    const json_t *runs = json_object_get(info, "runs");
    json_auto_t *last_memo = json_copy(memo);
    json_object_clear(memo);
    *activity = (struct activity){ (unsigned)dig_number(runs, "total", 0), .cpu_percent = -1,
                                   .memory = -1 };
    read_last_line(sandbox_dir, activity);
    activity->runs += add_run(sandbox_dir, "main", last_memo, memo, activity);
    size_t i;
    json_t *id;
    json_array_foreach (json_object_get(runs, "running"), i, id)
        add_run(sandbox_dir, json_string_value(id) ?: "", last_memo, memo, activity);
    json_array_foreach (json_object_get(runs, "lingering"), i, id)
        add_run(sandbox_dir, json_string_value(id) ?: "", last_memo, memo, activity);
}
