/* The sandbox's half of `sbxfs push` and `pull`. */
#include "providers/guest/transfer/transfer.h"

#include "common/transfer/wire.h"

int transfer_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    struct stat helper;
    if (fstat(guest.dir, &helper) < 0 || chdir(guest.workspace) < 0)
        return error_errno(err, "cannot enter the workspace %s", guest.workspace);

    cleanup_wire struct wire wire = { .fd = fd, .helper = &helper };
    struct message request;
    if (wire_next(&wire, &request, err) < 0)
        return -1;
    uint32_t version = get_u32(&request.body);
    if (request.type == TRANSFER_REQUEST && version > TRANSFER_VERSION)
        return error_set(err, EOPNOTSUPP,
                         "the running helper is too old for this transfer: stop and start it");
    uint8_t direction = get_u8(&request.body);
    cleanup_free char *path = xstrdup(get_string(&request.body));
    cleanup_free char *name = xstrdup(get_string(&request.body));
    if (request.type != TRANSFER_REQUEST || request.body.bad)
        return wire_nonsense(err);
    if (direction == TRANSFER_PUSH)
        return transfer_receive(&wire, path, name, err);
    return direction == TRANSFER_PULL ? transfer_send(&wire, path, err) : wire_nonsense(err);
}
