#include "providers/sandbox/template.h"

#include "common/gateway.h"
#include "common/projects.h"

/* A create needs these. Any other may change its files, or lose something if it starts again. */
static const char *const services_of_create[] = {
    SERVICE_SETUP,  SERVICE_INDEX,   SERVICE_GATEWAY,
    SERVICE_ACCEPT, SERVICE_PROJECT, SERVICE_CHECKPOINTS,
};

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

void template_note_service(struct sandbox *sandbox, const char *service)
{
    if (sandbox->state == SB_CREATING &&
        word_index(service, services_of_create, ARRAY_LEN(services_of_create)) < 0)
        sandbox->was_used_early = true;
}
