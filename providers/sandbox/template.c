#include "providers/sandbox/template.h"

bool template_is_possible(const struct sandbox *sandbox)
{
    const struct driver *driver = sandbox->provider->driver;
    return driver->suits_templates && driver->suits_templates(sandbox);
}

void template_name(struct sandbox *sandbox, const char *key, const char *notes)
{
    set_string(&sandbox->template_key, key);
    set_string(&sandbox->template_notes, notes);
}
