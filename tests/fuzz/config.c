/* The configuration: the same providers however it was saved, or an error that names the line. */
#include "providers/manage/config.h"
#include "common/file.h"
#include "providers/manage/drivers.h"
#include "providers/sandbox/part.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/saved.h"

#include <strings.h>
#include <utlist.h>

static const struct option_def options[] = { { "via" }, { "tty", OPTION_FLAG }, { 0 } };
static const struct option_def settings[] = { { "token", OPTION_TEXT, OPTION_SECRET }, { 0 } };
static const struct driver box = { .name = "box", .options = options, .settings = settings };

struct provider *providers;
const struct sandbox_part *sandbox_parts[PARTS_MAX + 1];

const struct driver *driver_find(const char *name, struct error *err)
{
    error_format(err, EINVAL, "unknown driver");
    return strcasecmp(name, box.name) == 0 ? &box : NULL;
}

void each_present_driver(bool detects, void (*visit)(const struct driver *driver))
{
}

struct provider *provider_add(const char *name, const struct driver *driver)
{
    check(check_name("provider", name, &(struct error){ 0 }) == 0 && !provider_find(name));
    struct provider *provider = NEW(struct provider);
    *provider = (struct provider){ .name = xstrdup(name), .driver = driver };
    DL_APPEND(providers, provider);
    return provider;
}

struct provider *provider_find(const char *name)
{
    struct provider *provider = providers;
    while (provider && !streq(provider->name, name))
        provider = provider->next;
    return provider;
}

static void list_and_free(struct options *list, struct buf *outcome)
{
    for_each_option (option, list)
        buf_printf(outcome, "%s=%s\n", option->key, option->text);
    options_free(list);
}

static void load(struct span text, struct buf *outcome)
{
    struct error err;
    check(swap_file(AT_FDCWD, "config", text, 0600) == 0);
    if (config_load("config", false, &err) < 0) {
        check_error(&err);
        check(!is_plain_text(text) || after_prefix(err.text, "config, line "));
        buf_puts(outcome, err.text);
    }
    while (providers) {
        struct provider *provider = providers;
        DL_DELETE(providers, provider);
        buf_printf(outcome, "[%s]\n", provider->name);
        list_and_free(&provider->settings, outcome);
        list_and_free(&provider->defaults, outcome);
        free(provider->name);
        free(provider);
    }
}

void fuzz(struct span input)
{
    cleanup_buf struct buf plain = { 0 };
    load(input, &plain);
    for (enum saving how = SAVED_CRLF; how < SAVINGS && is_plain_text(input); how++) {
        cleanup_buf struct buf saved = { 0 }, outcome = { 0 };
        save_as(how, input, &saved);
        load(buf_span(&saved), &outcome);
        check_same(buf_span(&plain), buf_span(&outcome));
    }
}

void sow(void)
{
    SEED("[box]\ntoken = \"a b\" ; why\nmemory = 2GiB\nvolume=a\nvolume=b\ntty\n");
    SEED("# mine\n[ far ] ; x\nvia = ssh 'a b' sh\nLabel.Team=x\nnetwork=None\ndriver = Box");
    SEED("[box]\nttl=1d\nttl=1d\ncpus=0.5\npids=9\n[a]\n");
}
