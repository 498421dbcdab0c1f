/* Nodes of the tree: finding them, describing them, making and removing them. */
#include "fs/tree.h"

#include "fs/walks.h"
#include "fs/workspace/workspace.h"
#include "providers/sandbox/part.h"

#include <sys/statvfs.h>
#include <utlist.h>

static const double for_ever = 86400;

static const struct fuse_lowlevel_ops tree_ops;
static struct tree_node root = { { &tree_ops }, { &root_entry, .ino = FUSE_ROOT_ID } };
static struct tree_node *nodes;

struct node *tree_root(void)
{
    return &root.node;
}

struct tree_node *tree_node_of(fuse_ino_t id)
{
    return container_of(node_of(id), struct tree_node, node);
}

void place_copy(struct place *to, const struct place *from)
{
    *to = *from;
    to->name = from->name ? xstrdup(from->name) : NULL;
    if (to->sandbox)
        sandbox_ref(to->sandbox);
    if (to->run)
        run_ref(to->run);
}

void place_free(struct place *place)
{
    if (place->run)
        run_unref(place->run);
    if (place->sandbox)
        sandbox_unref(place->sandbox);
    free(place->name);
    *place = (struct place){ 0 };
}

void place_set_error(const struct place *place, const struct error *err)
{
    if (place->run)
        run_set_error(place->run, err);
    else if (place->sandbox)
        sandbox_set_error(place->sandbox, err);
    else if (place->provider)
        provider_set_error(place->provider, err);
    else
        mount_error = *err;
}

void reply_failure(fuse_req_t req, const struct place *place, const struct error *err)
{
    place_set_error(place, err);
    fuse_reply_err(req, err->code);
}

static bool is_owner(fuse_req_t req)
{
    uid_t uid = fuse_req_ctx(req)->uid;
    return uid == the_mount.uid || uid == 0;
}

bool is_allowed(fuse_req_t req, const struct entry *entry)
{
    return is_owner(req) ||
           !((entry->traits & PRIVATE) || (S_ISREG(entry->mode) && !(entry->mode & S_IROTH)));
}

static struct stat describe(const struct tree_node *node)
{
    const struct entry *entry = node->key.entry;
    struct stat st = {
        .st_ino = node->key.ino,
        .st_mode = entry->mode,
        /* For a directory this means "unknown", so find assumes nothing about its subdirectories.
         */
        .st_nlink = 1,
        .st_uid = the_mount.uid,
        .st_gid = the_mount.gid,
    };
    cleanup_buf struct buf target = { 0 };
    if (S_ISLNK(entry->mode))
        entry->render(&node->place, &target);
    st.st_size = (off_t)(entry->type && entry->type->size ? entry->type->size(node) : target.len);
    st.st_blocks = (st.st_size + 511) / 512;
    st.st_atim = st.st_ctim = st.st_mtim = node_time(node);
    return st;
}

/* A child's row and place. The place owns its name, and borrows the rest from the parent. */
struct found {
    const struct entry *entry;
    struct place place;
    bool is_fixed;
};

static void found_free(struct found *found)
{
    free(found->place.name);
}

static void find_child(const struct tree_node *parent, const char *name, struct found *found)
{
    const struct entry *dir = parent->key.entry;
    *found = (struct found){ .place = parent->place };
    found->place.name = parent->place.name ? xstrdup(parent->place.name) : NULL;
    for (const struct entry *row = dir->children; row && row->name; row++) {
        if (streq(row->name, name) && (!row->bind || row->bind(&found->place))) {
            found->entry = row;
            found->is_fixed = !row->bind;
            return;
        }
    }
    found->entry = dir->changing ? dir->changing->find(&found->place, name) : NULL;
    found->is_fixed = dir->changing && dir->changing->is_fixed;
}

bool tree_has_child(const struct tree_node *parent, const char *name)
{
    __attribute__((cleanup(found_free))) struct found found;
    find_child(parent, name, &found);
    return found.entry;
}

static struct tree_node *intern(const struct found *found, uint64_t ino)
{
    static uint64_t serial;
    const struct entry *entry = found->entry;
    struct tree_key key = { entry, found->place.sandbox, found->place.run, ino,
                            entry->type && entry->type->is_never_shared ? ++serial : 0 };
    struct tree_node *node;
    /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): the key has no padding */
    HASH_FIND(hh, nodes, &key, sizeof key, node);
    if (!node) {
        node = NEW(struct tree_node);
        node->node.ops = &tree_ops;
        node->key = key;
        place_copy(&node->place, &found->place);
        HASH_ADD(hh, nodes, key, sizeof key, node);
    }
    node->references++;
    return node;
}

void tree_node_drop(struct tree_node *node, uint64_t references)
{
    if (node == &root || (node->references -= references) > 0)
        return;
    sweep_forget(node);
    HASH_DEL(nodes, node);
    place_free(&node->place);
    free(node);
}

static void answer_lookup(fuse_req_t req, struct tree_node *parent, const char *name)
{
    __attribute__((cleanup(found_free))) struct found found;
    struct fuse_entry_param answer = { 0 };
    find_child(parent, name, &found);
    /* The sandbox names and fills changes/NAME, and with this one could make a git repository. */
    bool leads_git_on = found.entry && S_ISREG(found.entry->mode) && streq(name, "commondir");
    if (!found.entry || leads_git_on || !is_allowed(req, parent->key.entry)) {
        fuse_reply_err(req, found.entry ? EACCES : ENOENT);
    } else if (found.entry->is_view) {
        workspace_lookup_root(found.place.sandbox, found.entry->which, found.place.name, &answer);
        if (!found.is_fixed)
            answer.entry_timeout = 0;
        fuse_reply_entry(req, &answer);
    } else {
        struct tree_node *node = intern(&found, child_ino(parent->key.ino, name));
        node->is_sandbox = node->place.sandbox && !parent->place.sandbox;
        node->siblings = parent->is_sandbox ? parent->key.entry->children : NULL;
        answer.ino = node_id(&node->node);
        answer.attr = describe(node);
        answer.entry_timeout = found.is_fixed && !node->key.serial ? for_ever : 0;
        if (fuse_reply_entry(req, &answer) != 0)
            tree_node_drop(node, 1);
        else if (!found.is_fixed)
            sweep_note(node, parent, name);
    }
}

/* If the helper cannot be asked, what is in memory is the best answer. */
static void resume_lookup(struct parked *parked, const struct error *err)
{
    answer_lookup(parked->io.req, (struct tree_node *)parked->node, parked->name);
}

static void tree_lookup(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct tree_node *parent = tree_node_of(id);
    const struct changing_children *changing = parent->key.entry->changing;
    if (!changing || !changing->confirm || !is_owner(req)) {
        answer_lookup(req, parent, name);
        return;
    }
    struct parked *parked = park(&(struct io){ req }, resume_lookup);
    parked->node = parent;
    parked->name = xstrdup(name);
    parked->is_brief = true;
    changing->confirm(&parent->place, name, &parked->op);
}

static void tree_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    tree_node_drop(tree_node_of(id), lookups);
    fuse_reply_none(req);
}

static void note_stat(fuse_req_t req, const struct tree_node *node)
{
    uint64_t file = 0, all = 0, bit = 1;
    for (const struct entry *row = node->siblings; row && row->name; row++, bit <<= 1) {
        if (S_ISREG(row->mode) && !(row->traits & UNLISTED) && !row->bind) {
            all |= bit;
            file |= row == node->key.entry ? bit : 0;
        }
    }
    if (file)
        walk_note_stat(req, node->place.sandbox, file, all);
}

static void tree_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    note_stat(req, tree_node_of(id));
    struct stat st = describe(tree_node_of(id));
    fuse_reply_attr(req, &st, 0);
}

static void tree_setattr(fuse_req_t req, fuse_ino_t id, struct stat *attr, int which,
                         struct fuse_file_info *fi)
{
    const struct tree_node *node = tree_node_of(id);
    const struct entry *entry = node->key.entry;
    struct error err;
    /* rsync sets times last, and that failure must not replace the reason for all its others. */
    if (!(entry->mode & S_IWUSR) && walk_refuse_deletion(req, node->place.sandbox, false))
        return;
    if (!is_owner(req))
        fuse_reply_err(req, EACCES);
    else if (!(entry->mode & S_IWUSR) && entry->name)
        reply_failure(req, &node->place, ERROR(EACCES, "'%s' cannot be changed", entry->name));
    else if (!(entry->mode & S_IWUSR))
        reply_failure(req, &node->place, ERROR(EACCES, "that directory cannot be changed"));
    else if (which & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        reply_failure(req, &node->place,
                      ERROR(EPERM, "modes and owners can be changed only in a workspace/"));
    else if ((which & FUSE_SET_ATTR_SIZE) && entry->type->truncate &&
             entry->type->truncate(node, (uint64_t)attr->st_size, &err) < 0)
        reply_failure(req, &node->place, &err);
    else
        tree_getattr(req, id, fi);
}

static void tree_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    const struct entry *entry = tree_node_of(id)->key.entry;
    int granted = !is_allowed(req, entry) ? 0 : (int)(entry->mode >> (is_owner(req) ? 6 : 0)) & 7;
    fuse_reply_err(req, mask & ~granted ? EACCES : 0);
}

static void resume_readlink(struct parked *parked, const struct error *err)
{
    cleanup_buf struct buf target = { 0 };
    parked->node->key.entry->render(&parked->node->place, &target);
    fuse_reply_readlink(parked->io.req, buf_string(&target));
}

static void tree_readlink(fuse_req_t req, fuse_ino_t id)
{
    park_to_prepare(req, tree_node_of(id), 0, resume_readlink);
}

static void tree_mkdir(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode)
{
    const struct tree_node *parent = tree_node_of(id);
    const struct changing_children *changing = parent->key.entry->changing;
    struct error err;
    if (!is_owner(req))
        fuse_reply_err(req, EACCES);
    else if (!changing || !changing->make)
        reply_failure(req, &parent->place,
                      ERROR(EPERM, "mkdir makes only PROVIDER/NAME and PROVIDER/NAME/runs/ID; a "
                                   "provider is a section of the configuration"));
    else if (changing->make(&parent->place, name, &err) < 0)
        reply_failure(req, &parent->place, &err);
    else
        tree_lookup(req, id, name);
}

static void resume_with_result(struct parked *parked, const struct error *err)
{
    if (err)
        reply_failure(parked->io.req, &parked->node->place, err);
    else
        fuse_reply_err(parked->io.req, 0);
}

static struct op *park_for_result(fuse_req_t req, const struct tree_node *node)
{
    struct parked *parked = park(&(struct io){ req }, resume_with_result);
    parked->node = node;
    parked->is_brief = true;
    return &parked->op;
}

static void refuse_removal(fuse_req_t req, const struct place *place, const char *name)
{
    if (place->sandbox)
        reply_failure(req, place, ERROR(EPERM, WALK_REFUSAL, place->sandbox->path));
    else
        reply_failure(req, place,
                      ERROR(EPERM,
                            "'%.80s' cannot be deleted: to destroy a sandbox, write to its "
                            "ctl/destroy",
                            name));
}

static void tree_unlink(fuse_req_t req, fuse_ino_t id, const char *name)
{
    const struct tree_node *parent = tree_node_of(id);
    walk_note(req, parent->place.sandbox, WALK_IS_REFUSED);
    refuse_removal(req, &parent->place, name);
}

static void tree_rmdir(fuse_req_t req, fuse_ino_t id, const char *name)
{
    const struct tree_node *parent = tree_node_of(id);
    const struct changing_children *changing = parent->key.entry->changing;
    __attribute__((cleanup(found_free))) struct found found;
    find_child(parent, name, &found);
    if (!found.entry) {
        fuse_reply_err(req, ENOENT);
    } else if (!is_owner(req)) {
        fuse_reply_err(req, EACCES);
    } else if (changing && changing->remove) {
        if (!walk_refuse_deletion(req, parent->place.sandbox, false))
            changing->remove(&found.place, park_for_result(req, parent));
    } else if (found.entry->is_view) { /* Node and Go try this first when they are to empty it */
        refuse_removal(req, &parent->place, name);
    } else {
        tree_unlink(req, id, name);
    }
}

/* Not EXDEV, or mv would copy a sandbox's control files and then try to delete them. */
static void tree_rename(fuse_req_t req, fuse_ino_t id, const char *name, fuse_ino_t new_id,
                        const char *new_name, unsigned flags)
{
    __attribute__((cleanup(found_free))) struct found found;
    find_child(tree_node_of(id), name, &found);
    reply_failure(
        req, found.entry ? &found.place : &tree_node_of(id)->place,
        ERROR(EPERM,
              "'%.80s' cannot be moved: copy a sandbox with its ctl/fork, and destroy one "
              "with its ctl/destroy",
              name));
}

/* A shell's `>` lands here when a verb is misspelt. */
static void tree_create(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode,
                        struct fuse_file_info *fi)
{
    const struct tree_node *parent = tree_node_of(id);
    const struct entry *rows = parent->key.entry->children;
    struct nearest nearest = { .typed = name, .best = NULL };
    for (const struct entry *row = rows; row && row->name; row++)
        if ((row->mode & S_IWUSR) && S_ISREG(row->mode))
            nearest_offer(&nearest, row->name);
    if (!is_owner(req))
        fuse_reply_err(req, EACCES);
    else if (nearest.best)
        reply_failure(req, &parent->place,
                      ERROR(ENOENT, "there is no %s '%.80s'; the nearest known is '%s'",
                            rows->verb ? "verb" : "file", name, nearest.best));
    else
        reply_failure(req, &parent->place,
                      ERROR(EPERM, "'%.80s' cannot be made here: files go in a workspace/", name));
}

static void refuse_new_name(fuse_req_t req, fuse_ino_t id, const char *name)
{
    if (is_owner(req))
        reply_failure(req, &tree_node_of(id)->place,
                      ERROR(EPERM, "'%.80s' cannot be made here: files go in a workspace/", name));
    else
        fuse_reply_err(req, EACCES);
}

static void tree_mknod(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode, dev_t device)
{
    refuse_new_name(req, id, name);
}

static void tree_symlink(fuse_req_t req, const char *target, fuse_ino_t id, const char *name)
{
    refuse_new_name(req, id, name);
}

static void tree_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    refuse_new_name(req, parent, name);
}

/* On the top directory, it waits for every write that sync=lazy has left pending. */
static void tree_fsyncdir(fuse_req_t req, fuse_ino_t id, int only_data, struct fuse_file_info *fi)
{
    struct gather *gather = gather_begin(park_for_result(req, tree_node_of(id)));
    struct provider *provider;
    DL_FOREACH (providers, provider)
        for (struct sandbox *each = provider->sandboxes; each && id == FUSE_ROOT_ID;
             each = each->hh.next)
            sandbox_flush(each, gather_part(gather));
    gather_end(gather);
}

static void tree_statfs(fuse_req_t req, fuse_ino_t id)
{
    fuse_reply_statfs(req, &(struct statvfs){ .f_bsize = 4096, .f_namemax = NAME_MAX });
}

static const struct fuse_lowlevel_ops tree_ops = {
    .lookup = tree_lookup,
    .mknod = tree_mknod,
    .symlink = tree_symlink,
    .link = tree_link,
    .forget = tree_forget,
    .getattr = tree_getattr,
    .setattr = tree_setattr,
    .access = tree_access,
    .readlink = tree_readlink,
    .mkdir = tree_mkdir,
    .unlink = tree_unlink,
    .rmdir = tree_rmdir,
    .rename = tree_rename,
    .create = tree_create,
    .statfs = tree_statfs,
    .opendir = tree_opendir,
    .readdir = tree_readdir,
    .readdirplus = tree_readdirplus,
    .fsyncdir = tree_fsyncdir,
    .releasedir = tree_releasedir,
    .open = tree_open,
    .read = tree_read,
    .write = tree_write,
    .flush = tree_flush,
    .poll = tree_poll,
    .release = tree_release,
};
