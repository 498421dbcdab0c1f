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
    return number_at(info, "cpu_user_ms") + number_at(info, "cpu_system_ms");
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

/* The memo has each live run's last info, and `true` for those that have ended. */
static void add_run(const char *sandbox_dir, const char *id, json_t *memo,
                    struct activity *activity)
{
    json_t *before = json_object_get(memo, id);
    activity->runs++;
    if (json_is_true(before) && !streq(id, "main")) /* that one starts again */
        return;
    cleanup_free char *dir = xasprintf("%s/runs/%s", sandbox_dir, id);
    json_auto_t *info = read_json(dir, "info", &(struct error){ 0 });
    if (streq(dig_text(info, "status"), "running")) {
        activity->live_runs++;
        add_usage(info, before, activity);
        json_object_set(memo, id, info);
    } else if (info && !streq(dig_text(info, "status"), "new")) {
        json_object_set_new(memo, id, json_true());
    }
}

void activity_measure(const char *sandbox_dir, json_t *memo, struct activity *activity)
{
    *activity = (struct activity){ .cpu_percent = -1, .memory = -1 };
    read_last_line(sandbox_dir, activity);
    cleanup_free char *path = xasprintf("%s/runs", sandbox_dir);
    cleanup_dir DIR *runs = opendir(path);
    for (struct dirent *entry; runs && (entry = next_entry(runs));)
        if (entry->d_type == DT_DIR)
            add_run(sandbox_dir, entry->d_name, memo, activity);
}
