/* What the small files say. */
#include "fs/tree.h"
#include "fs/workspace/workspace.h"
#include "journal/state.h"
#include "providers/gateway/gateway.h"
#include "providers/ports/forward.h"
#include "providers/runs/info.h"
#include "providers/runs/roster.h"
#include "providers/runs/shells.h"

#include <utlist.h>

static void add_line(struct buf *out, const char *text)
{
    buf_printf(out, "%s\n", text);
}

static void add_json(struct buf *out, json_t *value)
{
    buf_add_json(out, value, true);
    json_decref(value);
}

void render_providers(const struct place *place, struct buf *out)
{
    struct provider *provider;
    DL_FOREACH (providers, provider)
        buf_printf(out, "%s\t%s\t%s\t%s\n", provider->name, provider->driver->name,
                   provider_state(provider), provider->trouble.code ? provider->trouble.text : "");
}

void render_stats(const struct place *place, struct buf *out)
{
    size_t resident = 0, sandboxes = 0, live_runs = 0;
    struct provider *provider;
    uv_resident_set_memory(&resident);
    DL_FOREACH (providers, provider) {
        for (struct sandbox *each = provider->sandboxes; each; each = each->hh.next) {
            sandboxes++;
            live_runs += each->roster ? each->roster->live_count : 0;
        }
    }
    add_json(out,
             json_pack("{s:s, s:s, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "owner",
                       state_owner(), "version", SBXFS_VERSION, "pid", getpid(), "memory",
                       (json_int_t)resident, "heap", (json_int_t)daemon_heap(), "requests",
                       (json_int_t)the_mount.requests, "sandboxes", (json_int_t)sandboxes,
                       "live_runs", (json_int_t)live_runs, "links", (json_int_t)link_stats.links,
                       "connects", (json_int_t)link_stats.connects, "bytes_in",
                       (json_int_t)link_stats.bytes_in, "bytes_out",
                       (json_int_t)link_stats.bytes_out, "cache", workspace_stats()));
}

void render_error(const struct place *place, struct buf *out)
{
    const struct error *err = place->sandbox    ? &place->sandbox->last_error
                              : place->provider ? &place->provider->last_error
                                                : &mount_error;
    const char *text = place->run ? place->run->last_error : err->code ? err->text : NULL;
    if (text)
        add_line(out, text);
}

void render_status(const struct place *place, struct buf *out)
{
    add_line(out, sandbox_status(place->sandbox));
}

void render_info(const struct place *place, struct buf *out)
{
    add_json(out, sandbox_info(place->sandbox));
}

void render_reaches(const struct place *place, struct buf *out)
{
    reaches_render(place->sandbox, out);
}

void render_forwards(const struct place *place, struct buf *out)
{
    forwards_render(place->sandbox, out);
}

void render_run_status(const struct place *place, struct buf *out)
{
    add_line(out, run_status(place->run));
}

void render_run_exit(const struct place *place, struct buf *out)
{
    run_render_exit(place->run, out);
    if (run_has_ended(place->run))
        buf_putc(out, '\n');
}

void render_run_info(const struct place *place, struct buf *out)
{
    add_json(out, run_info(place->run));
}

void render_shell_cwd(const struct place *place, struct buf *out)
{
    const struct shell *shell = shell_find(place->sandbox, place->name);
    if (shell)
        add_line(out, shell->cwd);
}

void render_shell_env(const struct place *place, struct buf *out)
{
    const struct shell *shell = shell_find(place->sandbox, place->name);
    if (shell)
        buf_add_span(out, buf_span(&shell->env_names));
}

void render_shell_status(const struct place *place, struct buf *out)
{
    static const char *const names[] = {
        [SHELL_IDLE] = "idle", [SHELL_BUSY] = "busy", [SHELL_DEAD] = "dead"
    };
    const struct shell *shell = shell_find(place->sandbox, place->name);
    add_line(out, names[shell ? shell->status : SHELL_DEAD]);
}
