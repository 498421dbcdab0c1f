#include "providers/projects/reuse.h"

#include "journal/state.h"
#include "providers/projects/copy.h"
#include "providers/projects/project.h"
#include "providers/projects/worker.h"
#include "providers/sandbox/template.h"

#include <utlist.h>

/* It lies with the manifest, and so goes into the template with that. */
#define ABOUT_FILE "about"

/* A create for which later ones of the same project wait, so that they can use its copy. */
struct first_create {
    const struct sandbox *sandbox;
    struct op *waiters;
    struct first_create *next;
};

struct template_search {
    struct sandbox *sandbox;
    struct op *op;
};

static struct first_create *first_creates;

static void name_template(struct sandbox *sandbox, const char *fingerprint)
{
    cleanup_free char *dir = project_dir(sandbox);
    cleanup_free char *notes = xasprintf("%s/%s", state_path(), dir);
    template_name(sandbox, fingerprint, notes);
}

/* If the fingerprint could not be taken, the copy meets the same trouble and reports it. */
static void end_search(void *context, const struct error *err, struct span fingerprint)
{
    cleanup_free struct template_search *search = context;
    if (!err && fingerprint.len) {
        cleanup_free char *text = xstrndup(fingerprint.data, fingerprint.len);
        name_template(search->sandbox, text);
    }
    op_finish(search->op, NULL);
    sandbox_unref(search->sandbox);
}

static bool has_large_project(const struct provider *provider)
{
    for (const struct sandbox *each = provider->sandboxes; each; each = each->hh.next)
        if (each->project && project_is_large(each->project->about))
            return true;
    return false;
}

/* A fingerprint takes a look at every file, which is wasted unless there may be a template. */
static void begin_search(void *context, const struct error *err, struct span result)
{
    struct template_search *search = context;
    struct sandbox *sandbox = search->sandbox;
    if (sandbox->is_listed && sandbox->state == SB_CREATING && sandbox->provider->is_open &&
        has_large_project(sandbox->provider))
        project_fingerprint(sandbox, op_then(end_search, search));
    else
        end_search(search, NULL, NO_BYTES);
}

static struct first_create *find_first_create(const struct sandbox *sandbox)
{
    struct first_create *first;
    LL_FOREACH (first_creates, first)
        if (first->sandbox->provider == sandbox->provider &&
            !project_option_that_differs(first->sandbox, sandbox))
            break;
    return first;
}

void reuse_prepare(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    if (order->source || !options_find(&sandbox->options, "project") ||
        !template_is_possible(sandbox)) {
        op_finish(op, NULL);
        return;
    }
    struct template_search *search = NEW(struct template_search);
    *search = (struct template_search){ sandbox_ref(sandbox), op };
    struct first_create *first = find_first_create(sandbox);
    if (first) {
        op_wait(&first->waiters, op_then(begin_search, search));
        return;
    }
    first = NEW(struct first_create);
    first->sandbox = sandbox;
    LL_PREPEND(first_creates, first);
    begin_search(search, NULL, NO_BYTES);
}

/* A create is a sandbox's first verb, so it is the one that has ended. */
void reuse_verb_ended(struct sandbox *sandbox)
{
    struct first_create *first;
    LL_SEARCH_SCALAR(first_creates, first, sandbox, sandbox);
    if (!first)
        return;
    LL_DELETE(first_creates, first);
    op_finish_all(&first->waiters, NULL);
    free(first);
}

static char *about_path(const struct sandbox *sandbox)
{
    cleanup_free char *dir = project_dir(sandbox);
    return xasprintf("%s/" ABOUT_FILE, dir);
}

void reuse_offer(struct sandbox *sandbox, json_t *about)
{
    cleanup_free char *fingerprint = xstrdup(dig_text(about, "fingerprint"));
    json_object_del(about, "fingerprint");
    if (!*fingerprint || !project_is_large(about))
        return;
    cleanup_free char *path = about_path(sandbox);
    cleanup_buf struct buf text = { 0 };
    buf_add_json(&text, about, false);
    if (swap_file(state_dir(), path, buf_span(&text), 0600) == 0)
        name_template(sandbox, fingerprint);
}

json_t *reuse_load_about(const struct sandbox *sandbox, struct error *err)
{
    cleanup_free char *path = about_path(sandbox);
    cleanup_buf struct buf text = { 0 };
    read_file(state_dir(), path, MIB, &text);
    json_t *about = json_loads(buf_string(&text), 0, NULL);
    if (!about)
        error_format(err, EIO, "cannot read %s/%s", state_path(), path);
    return about;
}
