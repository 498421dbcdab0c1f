/*
 * Keeps symbolic links inside their sandbox. The host's kernel follows them, so a target that could
 * lead out is shown as a path through the sandbox's rootfs/:
 *
 *     /etc/passwd     ../rootfs/etc/passwd
 *     ../../x         ../rootfs/work/./.sbxfs-up/.sbxfs-up/x
 *
 * UP is an unlisted link in every directory of rootfs/ that leads to its parent, and at the top to
 * itself, just as ".." does inside. A relative target follows "/./", so nothing of it is lost.
 *
 * A link that git must not follow is shown behind WITHHELD, a name that cannot be looked up.
 */
#include "fs/workspace/git.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/links.h"

#define UP ".sbxfs-up"
#define ROOTFS "rootfs/"
#define WITHHELD ".sbxfs-withheld"
#define RELATIVE "/./"

static bool span_is(struct span span, const char *text)
{
    return span.len == strlen(text) && memcmp(span.data, text, span.len) == 0;
}

/* How far below its view's top a directory is, by the way that the kernel reached it; or -1. */
static int depth_of(const struct inode *dir)
{
    int depth = 0;
    for (; !is_root(dir); dir = dir->names->parent, depth++) {
        if (!dir->names)
            return -1;
    }
    return depth;
}

/* From a view's top to the sandbox's own directory. */
static int climb_of(const struct tree *tree)
{
    return tree->view == VIEW_CHECKPOINT ? 2 : 1;
}

static bool stays_inside(const char *target, int depth)
{
    bool has_descended = false;
    if (*target == '/')
        return false;
    for (struct span rest = span_of(target); rest.len;) {
        struct span part = path_next(&rest);
        if (!span_is(part, ".."))
            has_descended |= part.len && !span_is(part, ".");
        else if (has_descended || --depth < 0)
            return false;
    }
    return true;
}

static void add_replacing(struct buf *out, const char *path, const char *from, const char *to)
{
    for (struct span rest = span_of(path); rest.len;) {
        struct span part = path_next(&rest);
        buf_add_span(out, span_is(part, from) ? span_of(to) : part);
        if (part.data[part.len] == '/')
            buf_putc(out, '/');
    }
}

/* The directory's absolute path inside the sandbox, less the first slash. */
static void add_base(struct buf *out, const struct inode *dir)
{
    const char *top = workspace_of(dir)->sandbox->workspace;
    cleanup_buf struct buf base = { 0 };
    if (dir->tree->view != VIEW_ROOTFS && top)
        buf_puts(&base, top + strspn(top, "/"));
    if (base.len && !is_root(dir))
        buf_putc(&base, '/');
    inode_path(dir, &base);
    add_replacing(out, base.len ? buf_string(&base) : ".", "..", UP);
}

bool link_shown(const struct inode *link, struct buf *out)
{
    const char *target = link->attr.link;
    const struct inode *dir = link->names ? link->names->parent : NULL;
    int depth = dir ? depth_of(dir) : -1;
    if (guarded_role(link) == GIT_SYMLINK) {
        buf_puts(out, WITHHELD "/");
        add_replacing(out, target, "..", UP);
        return true;
    }
    if (the_mount.options.has_raw_symlinks || stays_inside(target, MAX(depth, 0))) {
        buf_puts(out, target);
        return true;
    }
    if (depth < 0)
        return false;
    for (int climb = depth + climb_of(link->tree); climb > 0; climb--)
        buf_puts(out, "../");
    buf_puts(out, ROOTFS);
    if (*target == '/') {
        /* A second slash says that a "/./" in this absolute target is not the mark of a relative
         * one. */
        if (strstr(target, RELATIVE))
            buf_putc(out, '/');
        target += target[1] != '/' || strstr(target, RELATIVE);
    } else {
        add_base(out, dir);
        buf_puts(out, RELATIVE);
    }
    add_replacing(out, target, "..", UP);
    return true;
}

/* What follows "../rootfs/", with any number of climbs; NULL if it does not start so. */
static const char *after_rootfs(const char *shown, int *climbs)
{
    const char *rest;
    for (*climbs = 0; (rest = after_prefix(shown, "../")); shown = rest)
        ++*climbs;
    return *climbs ? after_prefix(shown, ROOTFS) : NULL;
}

void do_readlink(fuse_req_t req, const struct inode *link)
{
    cleanup_buf struct buf shown = { 0 };
    int climbs;
    if (!link_shown(link, &shown) || shown.len >= PATH_MAX) {
        fuse_reply_err(req, shown.len ? ENAMETOOLONG : ESTALE);
        return;
    }
    const char *text = buf_string(&shown);
    bool is_rewritten = !streq(text, link->attr.link);
    if (is_rewritten && refuse_link_export(req, link))
        return;
    if (after_rootfs(text, &climbs))
        remember_target(text, is_rewritten);
    fuse_reply_readlink(req, text);
}

void link_meant(const struct inode *dir, const char *shown, struct buf *out)
{
    int climbs;
    const char *rest = after_rootfs(shown, &climbs), *withheld = after_prefix(shown, WITHHELD "/");
    if (withheld) {
        add_replacing(out, withheld, UP, "..");
        return;
    }
    if (the_mount.options.has_raw_symlinks || !rest ||
        !was_target_rewritten(shown, climbs > depth_of(dir))) {
        buf_puts(out, shown);
        return;
    }
    const char *relative = *rest == '/' ? NULL : strstr(rest, RELATIVE);
    if (!relative && *rest != '/')
        buf_putc(out, '/');
    add_replacing(out, relative ? relative + strlen(RELATIVE) : rest, UP, "..");
}

struct parent_link {
    struct node node;
    const char *target;
};

static struct stat parent_link_stat(const struct parent_link *link)
{
    return (struct stat){ .st_ino = (UINT64_C(1) << 52) - strlen(link->target),
                          .st_mode = S_IFLNK | 0777,
                          .st_nlink = 1,
                          .st_uid = the_mount.uid,
                          .st_gid = the_mount.gid,
                          .st_size = (off_t)strlen(link->target) };
}

static void parent_link_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stat st = parent_link_stat(container_of(node_of(id), struct parent_link, node));
    fuse_reply_attr(req, &st, KERNEL_TIMEOUT_S);
}

static void parent_link_readlink(fuse_req_t req, fuse_ino_t id)
{
    fuse_reply_readlink(req, container_of(node_of(id), struct parent_link, node)->target);
}

static void parent_link_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    if (req)
        fuse_reply_none(req);
}

bool is_reserved_name(const struct inode *dir, const char *name)
{
    return streq(name, WITHHELD) || (dir->tree->view == VIEW_ROOTFS && streq(name, UP));
}

void lookup_reserved_name(fuse_req_t req, const struct inode *dir, const char *name)
{
    static const struct fuse_lowlevel_ops ops = { .getattr = parent_link_getattr,
                                                  .readlink = parent_link_readlink,
                                                  .forget = parent_link_forget };
    static const struct parent_link up = { { &ops }, ".." }, here = { { &ops }, "." };
    if (streq(name, WITHHELD)) {
        sandbox_set_error(workspace_of(dir)->sandbox,
                          ERROR(EACCES,
                                "a symbolic link in a git repository is not followed on the "
                                "host: run git in the sandbox, or write trust=git to its ctl/set"));
        fuse_reply_err(req, EACCES);
        return;
    }
    const struct parent_link *link = depth_of(dir) > 0 ? &up : &here;
    fuse_reply_entry(req, &(struct fuse_entry_param){ .ino = node_id(&link->node),
                                                      .attr = parent_link_stat(link),
                                                      .entry_timeout = KERNEL_TIMEOUT_S });
}
