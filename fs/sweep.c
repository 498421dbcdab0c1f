/*
 * The kernel keeps a name until it is looked up again or memory is short, and the name's node keeps
 * a whole sandbox or run here. So for each name that the kernel learns, a few old ones are checked,
 * and it is told to drop those that are gone.
 */
#include "fs/tree.h"

#include <utlist.h>

enum {
    CHECKS_PER_NAME = 3
};

struct passing_name {
    struct tree_node *node;
    struct tree_node *parent; /* a reference */
    char *text;
    struct passing_name *prev, *next;
};

static struct passing_name *names; /* the longest unchecked first */

/* From another thread, since the kernel may make it wait for a lookup that the loop must answer. */
static struct {
    struct buf waiting, sending;
    uv_work_t work;
    bool has_stopped;
} notices;

static void send_notices(uv_work_t *work)
{
    for (struct reader in = { buf_span(&notices.sending) }; in.rest.len;) {
        fuse_ino_t parent = get_u64(&in);
        const char *name = get_string(&in);
        fuse_lowlevel_notify_inval_entry(the_mount.session, parent, name, strlen(name));
    }
}

static void begin_sending(void);

static void on_sent(uv_work_t *work, int status)
{
    buf_free(&notices.sending);
    begin_sending();
}

static void begin_sending(void)
{
    if (notices.sending.len || !notices.waiting.len || notices.has_stopped)
        return;
    notices.sending = notices.waiting;
    notices.waiting = (struct buf){ 0 };
    uv_queue_work(uv_default_loop(), &notices.work, send_notices, on_sent);
}

/* Asks no provider, as a lookup of a missing sandbox would. */
static bool is_gone(const struct passing_name *name)
{
    const struct place *place = &name->node->place;
    if (place->sandbox && !name->parent->place.sandbox)
        return !sandbox_find(place->provider, name->text);
    return (place->sandbox && !place->sandbox->is_listed) ||
           !tree_has_child(name->parent, name->text);
}

static void check_oldest(void)
{
    struct passing_name *name = names;
    DL_DELETE(names, name);
    DL_APPEND(names, name);
    if (!is_gone(name))
        return;
    put_u64(&notices.waiting, node_id(&name->parent->node));
    put_string(&notices.waiting, name->text);
    sweep_forget(name->node);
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
    cleanup_free struct passing_name *name = steal(&node->passing);
    if (!name)
        return;
    DL_DELETE(names, name);
    tree_node_drop(name->parent, 1);
    free(name->text);
}

void sweep_wind_down(void)
{
    notices.has_stopped = true;
    while (notices.sending.len)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}
