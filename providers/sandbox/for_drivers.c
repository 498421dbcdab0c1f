/* The fields of a sandbox and of a provider that a driver may read or set. */
#include "journal/state.h"
#include "journal/trash.h"
#include "providers/sandbox/sandbox.h"
#include "providers/sandbox/trash.h"

struct provider *sandbox_provider(const struct sandbox *sandbox)
{
    return sandbox->provider;
}

const char *sandbox_name(const struct sandbox *sandbox)
{
    return sandbox->name;
}

const char *sandbox_native_name(const struct sandbox *sandbox)
{
    return sandbox->native_name;
}

const char *sandbox_path(const struct sandbox *sandbox)
{
    return sandbox->path;
}

enum sandbox_state sandbox_state(const struct sandbox *sandbox)
{
    return sandbox->state;
}

const struct options *sandbox_options(const struct sandbox *sandbox)
{
    return &sandbox->options;
}

const char *sandbox_workspace(const struct sandbox *sandbox)
{
    return sandbox->workspace;
}

int64_t sandbox_created_at(const struct sandbox *sandbox)
{
    return sandbox->created_at;
}

uint64_t sandbox_main_token(const struct sandbox *sandbox)
{
    return sandbox->main_token;
}

const json_t *sandbox_provider_record(const struct sandbox *sandbox)
{
    return dig(sandbox->facts, "provider");
}

bool sandbox_is_listed(const struct sandbox *sandbox)
{
    return sandbox->is_listed;
}

bool sandbox_has_unsaved_work(const struct sandbox *sandbox)
{
    return sandbox->has_unsaved_work;
}

bool sandbox_is_linked(const struct sandbox *sandbox)
{
    return link_is_up(sandbox->link);
}

void sandbox_retry_link(struct sandbox *sandbox)
{
    if (link_trouble(sandbox->link))
        link_close(sandbox->link,
                   ERROR(EHOSTUNREACH, "the link to %s is being made again", sandbox->path));
}

const char *sandbox_id(const struct sandbox *sandbox)
{
    return sandbox->id;
}

void sandbox_set_id(struct sandbox *sandbox, const char *id)
{
    set_string(&sandbox->id, id);
}

json_t *sandbox_memo(const struct sandbox *sandbox)
{
    return sandbox->memo;
}

void *sandbox_data(const struct sandbox *sandbox)
{
    return sandbox->data;
}

void sandbox_set_data(struct sandbox *sandbox, void *data)
{
    sandbox->data = data;
}

const char *provider_name(const struct provider *provider)
{
    return provider->name;
}

const struct driver *provider_driver(const struct provider *provider)
{
    return provider->driver;
}

const struct options *provider_settings(const struct provider *provider)
{
    return &provider->settings;
}

const struct options *provider_defaults(const struct provider *provider)
{
    return &provider->defaults;
}

void *provider_data(const struct provider *provider)
{
    return provider->data;
}

void provider_set_data(struct provider *provider, void *data)
{
    provider->data = data;
}

void provider_set_idle_link_ms(struct provider *provider, uint64_t ms)
{
    provider->idle_link_ms = ms;
}

void provider_set_lease_ms(struct provider *provider, uint64_t ms)
{
    provider->lease_ms = ms;
}

void provider_set_create_doubt_ms(struct provider *provider, uint64_t ms)
{
    provider->create_doubt_ms = ms;
}

const char *mount_owner(void)
{
    return state_owner();
}

char *secrets_dir;

const char *mount_secrets_path(void)
{
    return secrets_dir ?: "";
}

const char *mount_state_path(void)
{
    return state_path();
}

/* It goes by path, since a driver's process may have closed the daemon's descriptors. */
int mount_discard(int dir, const char *path)
{
    cleanup_close int state = open(state_path(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return trash_put(state, dir, path);
}

void mount_empty_trash(void)
{
    empty_trash_soon();
}
