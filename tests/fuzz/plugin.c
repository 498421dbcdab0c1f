/* What a plug-in prints: a usable driver or a reason, and never a secret in a sentence. */
#include "journal/state.h"
#include "providers/drivers/plugin/internal.h"
#include "providers/sandbox/part.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "s3cr3t\"key"

const struct sandbox_part *sandbox_parts[PARTS_MAX + 1];

const char *state_owner(void)
{
    return "owner";
}

void plugin_add_required_verbs(struct driver *driver)
{
}

void plugin_add_capability(struct driver *driver, const char *name)
{
}

static void check_sentence(const struct error *err)
{
    check_error(err);
    check(!strstr(err->text, SECRET));
}

/* The request must be one line of JSON, whatever options the plug-in declared. */
static void send_request(const struct option_def *table, const char *value)
{
    struct provider provider = { .name = "p" };
    struct error err;
    for (const struct option_def *def = table; def->key; def++) {
        if (options_set(&provider.settings, TABLES(table), def->key, value, &err) < 0)
            check_error(&err);
        else
            check(options_find(&provider.settings, def->key));
    }
    cleanup_buf struct buf line = { 0 };
    check(request_write(&line, "list", &(struct job){ &provider }, &err) == 0);
    json_auto_t *request = json_loadb(line.data, line.len, 0, NULL);
    check(request && memchr(line.data, '\n', line.len) == line.data + line.len - 1);
    options_free(&provider.settings);
}

static void describe(const struct child_result *result)
{
    struct plugin plugin = { 0 };
    plugin_take_description(&plugin, result);
    if (plugin.trouble.code) {
        check_error(&plugin.trouble);
    } else {
        send_request(plugin.driver.options, "1");
        send_request(plugin.driver.settings, "1");
        free((void *)plugin.driver.options);
        free((void *)plugin.driver.settings);
    }
    json_decref(plugin.description);
}

void fuzz(struct span input)
{
    cleanup_buf struct buf output = { 0 };
    buf_add_span(&output, input);
    const char *text = buf_string(&output);
    struct child_result result = { "p", .said = text, .output = { text, input.len } };
    describe(&result);
    for (; result.status < 2; result.status++) {
        struct error err;
        if (result.status)
            error_format(&result.error, EREMOTEIO, "it failed");
        json_auto_t *reply = reply_of(&result, &err);
        if (reply)
            check(json_is_object(reply) && !result.status && !text_at(reply, "error"));
        else
            check_sentence(&err);
    }
}

void sow(void)
{
    send_request((struct option_def[]){ { "token", OPTION_TEXT, OPTION_SECRET }, { 0 } }, SECRET);
    SEED("{\"protocol\":1,\"capabilities\":[\"stop\"],\"enforces\":[\"memory\"],\"stay_linked\":"
         "true,"
         "\"options\":{\"size\":{\"type\":\"choice\",\"choices\":[\"1\",\"b\"],\"settable\":true}},"
         "\"settings\":{\"n\":{\"type\":\"number\",\"repeats\":true},\"t\":{\"secret\":false}}}");
    SEED("{\"error\":\"denied\",\"message\":\"bad s3cr3t\\\"key\"}\r\n");
    SEED("+ curl -H " SECRET "\n");
}
