/* What the parts of the plug-in driver share. */
#pragma once

#include "providers/driver.h"
#include "providers/drivers/plugin/plugin.h"
#include "providers/io/child.h"

enum {
    PLUGIN_PROTOCOL = 1
};

/* It lasts as long as the daemon. */
struct plugin {
    struct driver driver;
    char *program;
    json_t *description;  /* owns the strings of the driver's tables */
    struct error trouble; /* why it cannot be used */
    bool is_described;
    struct plugin *next;
};

static inline const struct plugin *plugin_of(const struct provider *provider)
{
    return container_of(provider_driver(provider), const struct plugin, driver);
}

static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* describe.c: fills in the driver. */
void plugin_take_description(struct plugin *plugin, const struct child_result *result);

/* verbs.c */
void plugin_add_required_verbs(struct driver *driver);
/* A name that this version does not know is ignored. */
void plugin_add_capability(struct driver *driver, const char *name);

/* message.c */
int request_write(struct buf *line, const char *verb, const struct job *job, struct error *err);
/* An object that is not an error, or NULL. */
json_t *reply_parse(const char *program, struct span text, struct error *err);
/* The same, for a plug-in that has ended. */
json_t *reply_of(const struct child_result *result, struct error *err);
/* Rewrites `why` to quote the plug-in's last words without the secrets that it was given. */
void explain_without_secrets(const struct child_result *result, struct error *why);
