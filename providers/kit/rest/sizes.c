#include "providers/kit/rest/sizes.h"

int rest_check_sizes(const struct provider *provider, const struct rest_size *sizes,
                     const struct options *options, struct error *err)
{
    for (const struct rest_size *row = sizes; row->key; row++) {
        const struct option_value *asked = options_find(options, row->key);
        uint64_t count = asked ? asked->number / row->unit : 0;
        if (asked && (asked->number % row->unit || count < row->least || count > row->most))
            return error_set(err, EOPNOTSUPP,
                             "%s cannot enforce %s=%.40s: it takes whole %s, from %u to %u",
                             provider_name(provider), row->key, asked->text, row->units,
                             (unsigned)row->least, (unsigned)row->most);
    }
    return 0;
}

void rest_add_sizes(json_t *body, const struct rest_size *sizes, const struct options *options)
{
    for (const struct rest_size *row = sizes; row->key; row++) {
        uint64_t count = options_number(options, row->key, 0) / row->unit;
        if (count)
            json_object_set_new(body, row->field, json_integer((json_int_t)count));
    }
}

void rest_verify_sizes(struct task *task, const struct rest_size *sizes)
{
    for (const struct rest_size *row = sizes; row->key; row++) {
        const struct option_value *asked = options_find(sandbox_options(task->sandbox), row->key);
        int64_t given = dig_number(rest_record(task)->json, row->field, 0);
        if (asked && row->is_reported && (uint64_t)given != asked->number / row->unit) {
            task_fail(task, EOPNOTSUPP, "%s cannot enforce %s=%.40s: it gave %lld %s",
                      rest_server(task->provider)->api->name, row->key, asked->text,
                      (long long)given, row->units);
            return;
        }
    }
}
