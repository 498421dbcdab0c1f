/* The sandbox's half of `sbxfs push` and `pull`. */
#include "providers/guest/transfer/transfer.h"

#include "common/transfer/wire.h"
#include "providers/guest/projects/outline.h"

/* The HOME that a run gets. */
static const char *home_directory(void)
{
    struct span rest = buf_span(&guest.env);
    const char *home = getenv("HOME");
    for (const char *variable; (variable = list_next(&rest));)
        home = after_prefix(variable, "HOME=") ?: home;
    return home && *home ? home : NULL;
}

static char *expand_tilde(const char *path, struct error *err)
{
    if (!streq(path, "~") && !after_prefix(path, "~/"))
        return xstrdup(path);
    const char *home = home_directory();
    if (!home)
        error_format(err, ENOENT, "HOME is not set in the sandbox, so ~ names no directory");
    return home ? xasprintf("%s%s", home, path[1] ? path + 1 : "/") : NULL;
}

static int read_rules(struct wire *wire, struct error *err)
{
    for (;;) {
        struct message message;
        if (wire_next(wire, &message, err) < 0)
            return -1;
        if (message.type == TRANSFER_END)
            return 0;
        uint8_t kind = get_u8(&message.body);
        const char *text = get_string(&message.body);
        if (message.type != TRANSFER_RULE || message.body.bad)
            return wire_protocol_error(err);
        rules_add(&wire->rules, kind, text);
    }
}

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
    if (request.type == TRANSFER_REQUEST && version != TRANSFER_VERSION)
        return error_set(err, EOPNOTSUPP, "%s",
                         version > TRANSFER_VERSION
                             ? "the running helper is too old for this transfer: stop and start it"
                             : "this sbxfs is older than the sandbox's helper: upgrade it");
    uint8_t direction = get_u8(&request.body);
    cleanup_free char *path = expand_tilde(get_string(&request.body), err);
    cleanup_free char *name = xstrdup(get_string(&request.body));
    wire.rules.flags = get_u32(&request.body);
    if (request.type != TRANSFER_REQUEST || request.body.bad)
        return wire_protocol_error(err);
    if (!path || read_rules(&wire, err) < 0)
        return -1;
    if (wire.rules.flags & TRANSFER_OUTLINE)
        outline_note_tracked(&wire, path);
    if (direction == TRANSFER_PUSH)
        return transfer_receive(&wire, path, name, err);
    return direction == TRANSFER_PULL ? transfer_send(&wire, path, err) : wire_protocol_error(err);
}
