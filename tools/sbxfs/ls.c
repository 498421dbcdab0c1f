/* sbxfs ls */
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/survey.h"
#include "tools/sbxfs/table.h"
#include "tools/sbxfs/target.h"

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

static void add_last_result(struct table *table, const json_t *last)
{
    if (streq(dig_text(last, "status"), "exited"))
        table_add_exit(table, json_object_get(last, "exit"));
    else
        table_add(table, dig_text(last, "status"));
}

static void add_expiry(struct table *table, int64_t at_ms)
{
    if (at_ms)
        table_add_duration(table, (uint64_t)MAX(0, at_ms / 1000 - time(NULL)));
    else
        table_add(table, "");
}

static void print_table(const json_t *sandboxes)
{
    cleanup_table struct table table =
        table_with("SANDBOX\tSTATUS\tAGE\tIMAGE\tLABELS\tLAST\tEXPIRES");
    size_t i;
    json_t *info;
    json_array_foreach (sandboxes, i, info) {
        table_add(&table, dig_text(info, "sandbox"));
        table_add(&table, dig_text(info, "status"));
        add_age(&table, time_at(info, "created_at"));
        table_add(&table, dig_text(info, "image"));
        add_labels(&table, json_object_get(info, "labels"));
        add_last_result(&table, dig(info, "runs.last"));
        add_expiry(&table, time_at(info, "expires_at"));
    }
    table_print(&table);
}

int ls_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "json", no_argument, NULL, 'j' },
        { "label", required_argument, NULL, 'l' },
        { 0 },
    };
    cleanup_words struct words labels = { 0 };
    bool as_json = false;
    for (int option; (option = next_option(argc, argv, ":l:", names)) != -1;) {
        as_json |= option == 'j';
        if (option == 'l')
            labels_add(&labels, optarg);
    }
    expect_operands(argc, 0, 0);

    struct error err;
    struct mount_line mount;
    cleanup_survey struct survey survey = { 0 };
    if (mount_find(NULL, &mount, &err) < 0 || survey_take(mount.path, &survey, &err) < 0)
        return fail(&err);
    for (size_t left = json_array_size(survey.sandboxes); left > 0; left--)
        if (!labels_match(&labels, json_array_get(survey.sandboxes, left - 1)))
            json_array_remove(survey.sandboxes, left - 1);
    if (as_json)
        print_json(survey.sandboxes);
    else
        print_table(survey.sandboxes);
    fflush(stdout);

    int status = 0;
    size_t i;
    json_t *provider;
    json_array_foreach (survey.providers, i, provider)
        if (provider_trouble(provider, &err))
            status = fail(&err);
    return status;
}
