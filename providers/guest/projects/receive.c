/* SERVICE_PROJECT: takes a project into the workspace, whole or not at all. */
#include "common/transfer/wire.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/projects/projects.h"

/* The workspace may be a directory of someone's own, so nothing in it is ever replaced. */
static int check_names_are_free(struct span names, struct error *err)
{
    for (const char *name; (name = list_next(&names));) {
        if (!is_plain_name(name))
            return wire_protocol_error(err);
        if (lstat(name, &(struct stat){ 0 }) == 0)
            return error_set(err, ENOTEMPTY,
                             "the workspace %s already has %s, which the project would replace: "
                             "choose an empty directory with workspace=",
                             guest.workspace, name);
    }
    return 0;
}

static int take_base(struct buf *result, struct error *err)
{
    cleanup_buf struct buf args = { 0 };
    put_string(&args, PROJECT_BASE);
    if (checkpoint_worker(-1, &(struct reader){ buf_span(&args) }, result, err) == 0)
        return 0;
    /* A create that fails with EEXIST would be taken to mean that the sandbox's name is in use. */
    err->code = err->code == EEXIST ? ENOTEMPTY : err->code;
    return -1;
}

int project_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    struct stat helper;
    if (fstat(guest.dir, &helper) < 0 || chdir(guest.workspace) < 0)
        return error_errno(err, "cannot enter the workspace %s", guest.workspace);

    cleanup_wire struct wire wire = { .fd = fd, .helper = &helper };
    cleanup_buf struct buf names = { 0 };
    struct message first;
    if (wire_next(&wire, &first, err) < 0)
        return -1;
    if (first.type != PROJECT_NAMES)
        return wire_protocol_error(err);
    buf_add_span(&names, first.body.rest);
    if (check_names_are_free(buf_span(&names), err) < 0)
        return -1;
    if (transfer_receive(&wire, ".", "", err) == 0 && take_base(result, err) == 0)
        return 0;
    struct span made = buf_span(&names);
    for (const char *name; (name = list_next(&made));)
        remove_tree(AT_FDCWD, name);
    return -1;
}
