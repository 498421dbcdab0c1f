/*
 * The kernel keeps a name until it is looked up again or memory is short, and the name's node keeps
 * a whole sandbox or run in memory here. So for each name that the kernel learns, a few old ones
 * are checked, and it is told to drop those that are gone.
 */
#include "fs/tree.h"

#include <utlist.h>

enum {
    CHECKS_PER_NAME = 3
};

/* A name that the kernel has, of something that may go away. */
struct passing_name {
    struct tree_node *node;
    struct tree_node *parent; /* a reference */
    char *text;
    struct passing_name *prev, *next;
};

static struct passing_name *names; /* the longest unchecked first */

/*
 * Names to be dropped are sent from another thread, since the kernel may make that wait for a
 * lookup that the loop must answer. Each keeps its reference to its parent until then: a node's id
 * is its address, and another node could otherwise have that address by the time the notice is
 * sent.
 */
static struct {
    struct passing_name *waiting, *sending;
    uv_work_t work;
    bool has_stopped;
} notices;

static void free_name(struct passing_name **list, struct passing_name *name)
{
    DL_DELETE(*list, name);
    tree_node_drop(name->parent, 1);
    free(name->text);
    free(name);
}

static void send_notices(uv_work_t *work)
{
    const struct passing_name *name;
    DL_FOREACH (notices.sending, name)
        fuse_lowlevel_notify_inval_entry(the_mount.session, node_id(&name->parent->node),
                                         name->text, strlen(name->text));
}

static void begin_sending(void);

static void on_sent(uv_work_t *work, int status)
{
    while (notices.sending)
        free_name(&notices.sending, notices.sending);
    begin_sending();
}

static void begin_sending(void)
{
    if (notices.sending || !notices.waiting || notices.has_stopped)
        return;
    notices.sending = steal(&notices.waiting);
    uv_queue_work(uv_default_loop(), &notices.work, send_notices, on_sent);
}

/* Unlike a lookup of a missing sandbox, this must not ask the provider. */
static bool is_gone(const struct passing_name *name)
{
    const struct place *place = &name->node->place;
    if (name->node->is_sandbox)
        return !sandbox_find(place->provider, name->text);
    return (place->sandbox && !place->sandbox->is_listed) ||
           !tree_has_child(name->parent, name->text);
}

static void check_oldest(void)
{
    struct passing_name *name = names;
    DL_DELETE(names, name);
    if (is_gone(name)) {
        steal(&name->node)->passing = NULL;
        DL_APPEND(notices.waiting, name);
    } else {
        DL_APPEND(names, name);
    }
}

void sweep_note(struct tree_node *node, struct tree_node *parent, const char *text)
{
    if (node->passing)
        return;
    for (int count = 0; count < CHECKS_PER_NAME && names; count++)
        check_oldest();
    begin_sending();
    parent->references++;
    node->passing = NEW(struct passing_name);
    *node->passing = (struct passing_name){ node, parent, xstrdup(text) };
    DL_APPEND(names, node->passing);
}

void sweep_forget(struct tree_node *node)
{
    if (node->passing)
        free_name(&names, steal(&node->passing));
}

void sweep_wind_down(void)
{
    notices.has_stopped = true;
    while (notices.sending)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}
