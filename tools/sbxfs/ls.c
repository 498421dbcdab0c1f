/* sbxfs ls */
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/survey.h"
#include "tools/sbxfs/table.h"

#include <stdio.h>
#include <time.h>

static void add_age(struct table *table, int64_t since_ms)
{
    if (since_ms)
        table_add_duration(table, (uint64_t)MAX(0, time(NULL) - since_ms / 1000));
    else
        table_add(table, "");
}

static void add_labels(struct table *table, json_t *labels)
{
    cleanup_buf struct buf text = { 0 };
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value)
        if (!after_prefix(key, "sbxfs.") && json_is_string(value))
            buf_printf(&text, "%s%s=%s", text.len ? "," : "", key, json_string_value(value));
    table_add(table, buf_string(&text));
}

static void print_table(const json_t *sandboxes)
{
    cleanup_table struct table table = table_with("SANDBOX\tSTATUS\tAGE\tIMAGE\tLABELS");
    size_t i;
    json_t *info;
    json_array_foreach (sandboxes, i, info) {
        table_add(&table, dig_text(info, "sandbox"));
        table_add(&table, dig_text(info, "status"));
        add_age(&table, time_at(info, "created_at"));
        table_add(&table, dig_text(info, "image"));
        add_labels(&table, json_object_get(info, "labels"));
    }
    cleanup_buf struct buf text = { 0 };
    table_format(&table, SIZE_MAX, SIZE_MAX, &text);
    fputs(buf_string(&text), stdout);
}

int ls_command(int argc, char **argv)
{
    static const struct option names[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
    bool as_json = false;
    while (next_option(argc, argv, ":", names) != -1)
        as_json = true;
    expect_operands(argc, 0, 0);

    struct error err;
    struct mount_line mount;
    cleanup_survey struct survey survey = { 0 };
    if (mount_find(NULL, &mount, &err) < 0 || survey_take(mount.path, &survey, &err) < 0)
        return fail(&err);
    if (as_json) {
        json_dumpf(survey.sandboxes, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_table(survey.sandboxes);
    }
    fflush(stdout);

    int status = 0;
    size_t i;
    json_t *provider;
    json_array_foreach (survey.providers, i, provider)
        if (provider_trouble(provider, &err))
            status = fail(&err);
    return status;
}
