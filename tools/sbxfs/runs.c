/* sbxfs runs. A run that has ended is read from its journal, which needs no call to the daemon. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/survey.h"
#include "tools/sbxfs/table.h"
#include "tools/sbxfs/target.h"

#include <stdio.h>
#include <time.h>

enum {
    COMMAND_SHOWN = 60
};

struct listed_run {
    json_t *info;
    int64_t started_ms;
};

struct run_search {
    const char *mount;
    const char *only; /* PROVIDER/NAME, or NULL */
    struct words labels;
    bool wants_all, wants_failed;
    struct listed_run *found;
    size_t count, room;
};

static void search_free(struct run_search *search)
{
    for (size_t i = 0; i < search->count; i++)
        json_decref(search->found[i].info);
    free(search->found);
    words_free(&search->labels);
}

static bool has_failed(const json_t *info)
{
    const json_t *exit = json_object_get(info, "exit");
    return json_is_string(exit) || json_integer_value(exit) != 0;
}

/* Takes the reference. `sandbox` is the name under journal/, which may end in ~N. */
static void add_run(struct run_search *search, const char *sandbox, const char *id, json_t *info)
{
    if (!info || (search->wants_failed && !has_failed(info))) {
        json_decref(info);
        return;
    }
    json_object_set_new(info, "sandbox", json_from_text(span_of(sandbox)));
    json_object_set_new(info, "id", json_from_text(span_of(id)));
    if (search->count == search->room) {
        search->room = MAX(2 * search->room, 64);
        search->found = xrealloc(search->found, search->room * sizeof *search->found);
    }
    int64_t started_ms = time_at(info, "started_at") ?: time_at(info, "ended_at") ?: INT64_MAX;
    search->found[search->count++] = (struct listed_run){ info, started_ms };
}

static bool read_stored(int dir, const char *id, const char *name, struct buf *text)
{
    cleanup_free char *path = xasprintf("%s/%s", id, name);
    return read_file(dir, path, 64 * MIB, text) == 0;
}

/* Release 0.1.0 kept no info, and a full disk may have refused it. */
static json_t *info_from_events(int dir, const char *id)
{
    cleanup_buf struct buf text = { 0 };
    read_stored(dir, id, "events", &text);
    struct span rest = buf_span(&text), line;
    json_t *info = NULL;
    while (text_next_line(&rest, &line)) {
        json_auto_t *event = json_loadb(line.data, line.len, 0, NULL);
        bool is_end = streq(dig_text(event, "type"), "run.ended");
        if (!is_end && !streq(dig_text(event, "type"), "run.started"))
            continue;
        info = info ? info : json_pack("{s:s, s:n}", "status", "unknown", "exit");
        json_object_set(info, is_end ? "ended_at" : "started_at", json_object_get(event, "time"));
        for (const char *const *key = (const char *const[]){ "status", "exit", "reason", NULL };
             is_end && *key; key++)
            json_object_set(info, *key, json_object_get(event, *key));
    }
    return info;
}

/* `live` is the sandbox's directory in the mount, or NULL if it has been destroyed. */
static void add_runs_of(struct run_search *search, const char *sandbox, const char *live)
{
    cleanup_free char *path = xasprintf("%s/journal/%s/runs/", search->mount, sandbox);
    cleanup_dir DIR *runs = opendir(path);
    for (struct dirent *entry; runs && (entry = next_entry(runs));) {
        const char *id = entry->d_name;
        bool is_listed = live && !strchr(id, '~');
        cleanup_buf struct buf text = { 0 };
        json_t *info = NULL;
        if (!is_listed && !search->wants_all)
            continue;
        if (read_stored(dirfd(runs), id, "info", &text)) {
            /* Most runs succeed, and to parse each would take most of the time. */
            if (search->wants_failed && strstr(buf_string(&text), "\n  \"exit\": 0,\n"))
                continue;
            info = json_loadb(text.data, text.len, 0, NULL);
        }
        if (!info && is_listed) {
            cleanup_free char *dir = xasprintf("%s/runs/%s", live, id);
            info = read_json(dir, "info", &(struct error){ 0 });
        }
        add_run(search, sandbox, id, info ? info : info_from_events(dirfd(runs), id));
    }
}

static void add_listed(struct run_search *search, const json_t *info)
{
    const char *sandbox = dig_text(info, "sandbox");
    cleanup_free char *dir = xasprintf("%s/%s", search->mount, sandbox);
    cleanup_free char *main_run = xasprintf("%s/runs/main", dir);
    if (!labels_match(&search->labels, info))
        return;
    faccessat(AT_FDCWD, main_run, F_OK, 0); /* runs/main has a journal only once it is looked at */
    add_runs_of(search, sandbox, dir);
}

static void add_if_destroyed(struct run_search *search, const char *sandbox, const json_t *listed)
{
    const char *after = search->only ? after_prefix(sandbox, search->only) : "";
    if (!after || (*after && *after != '~') || json_object_get(listed, sandbox))
        return;
    cleanup_free char *journal = xasprintf("%s/journal/%s", search->mount, sandbox);
    json_auto_t *info =
        search->labels.count ? read_json(journal, "info", &(struct error){ 0 }) : NULL;
    if (labels_match(&search->labels, info))
        add_runs_of(search, sandbox, NULL);
}

static void add_destroyed(struct run_search *search, const json_t *listed)
{
    cleanup_free char *top = xasprintf("%s/journal/", search->mount);
    cleanup_dir DIR *providers = opendir(top);
    for (struct dirent *provider; providers && (provider = next_entry(providers));) {
        cleanup_dir DIR *sandboxes = open_dir(dirfd(providers), provider->d_name);
        for (struct dirent *entry; sandboxes && (entry = next_entry(sandboxes));) {
            cleanup_free char *sandbox = xasprintf("%s/%s", provider->d_name, entry->d_name);
            add_if_destroyed(search, sandbox, listed);
        }
    }
}

static int earliest_first(const void *first, const void *second)
{
    const struct listed_run *a = first, *b = second;
    if (a->started_ms != b->started_ms)
        return a->started_ms < b->started_ms ? -1 : 1;
    return strverscmp(dig_text(a->info, "sandbox"), dig_text(b->info, "sandbox"))
               ?: strverscmp(dig_text(a->info, "id"), dig_text(b->info, "id"));
}

static void add_row(struct table *table, const json_t *info, int64_t now_ms)
{
    cleanup_free char *path =
        xasprintf("%s/runs/%s", dig_text(info, "sandbox"), dig_text(info, "id"));
    const char *command = dig_text(info, "command");
    size_t shown = MIN(strcspn(command, "\n"), COMMAND_SHOWN);
    while (shown && (command[shown] & 0xc0) == 0x80) /* it is not cut inside a character */
        shown--;
    cleanup_free char *brief =
        xasprintf("%.*s%s", (int)shown, command, command[shown] ? "..." : "");
    int64_t started = time_at(info, "started_at"), ended = time_at(info, "ended_at") ?: now_ms;
    table_add(table, path);
    table_add(table, dig_text(info, "status"));
    table_add_exit(table, json_object_get(info, "exit"));
    for (int column = 0; column < 2; column++) {
        if (started)
            table_add_duration(table, (uint64_t)MAX(0, (column ? ended : now_ms) - started) / 1000);
        else
            table_add(table, "");
    }
    table_add(table, brief);
}

static void print_runs(struct run_search *search, bool as_json)
{
    if (search->count)
        qsort(search->found, search->count, sizeof *search->found, earliest_first);
    cleanup_table struct table table = table_with("RUN\tSTATUS\tEXIT\tAGE\tTOOK\tCOMMAND");
    json_auto_t *infos = json_array();
    for (size_t i = 0; i < search->count; i++) {
        if (as_json)
            json_array_append(infos, search->found[i].info);
        else
            add_row(&table, search->found[i].info, realtime_ns() / 1000000);
    }
    if (as_json)
        print_json(infos);
    else
        table_print(&table);
}

/* Gives an array of the info of the sandboxes that exist and were asked for. */
static json_t *find_listed(const char *name, bool wants_all, struct mount_place *place,
                           struct error *err)
{
    if (!name) {
        cleanup_survey struct survey survey = { 0 };
        if (mount_find(NULL, &place->mount, err) < 0 ||
            survey_take(place->mount.path, &survey, err) < 0)
            return NULL;
        return json_incref(survey.sandboxes);
    }
    if (find_sandbox_around(name, place, err) == 0)
        return json_pack("[o]", read_json(place->path, "info", err));
    if (err->code != ENOENT || find_sandbox_place(name, place, &(struct error){ 0 }) < 0)
        return NULL;
    cleanup_free char *journal = xasprintf("%s/journal/%s", place->mount.path, place->in_mount);
    if (access(journal, F_OK) < 0)
        return NULL;
    error_format(err, ENOENT, "%s has been destroyed: --all lists its runs", place->in_mount);
    return wants_all ? json_array() : NULL;
}

int runs_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "all", no_argument, NULL, 'a' },
        { "label", required_argument, NULL, 'l' },
        { "failed", no_argument, NULL, 'f' },
        { "json", no_argument, NULL, 'j' },
        { 0 },
    };
    __attribute__((cleanup(search_free))) struct run_search search = { 0 };
    bool as_json = false;
    for (int option; (option = next_option(argc, argv, ":al:", names)) != -1;) {
        search.wants_all |= option == 'a';
        search.wants_failed |= option == 'f';
        as_json |= option == 'j';
        if (option == 'l')
            labels_add(&search.labels, optarg);
    }
    expect_operands(argc, 0, 1);
    const char *name = optind < argc ? argv[optind] : NULL;
    struct error err;
    struct mount_place place;
    json_auto_t *sandboxes = find_listed(name, search.wants_all, &place, &err);
    if (!sandboxes)
        return fail(&err);
    search.mount = place.mount.path;
    search.only = name ? place.in_mount : NULL;

    json_auto_t *listed = json_object();
    size_t i;
    json_t *info;
    json_array_foreach (sandboxes, i, info) {
        json_object_set_new(listed, dig_text(info, "sandbox"), json_true());
        add_listed(&search, info);
    }
    if (search.wants_all)
        add_destroyed(&search, listed);
    print_runs(&search, as_json);
    return 0;
}
