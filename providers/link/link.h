/*
 * The link to a sandbox's guest. It connects when it is first needed, and hides a cut or silent
 * stream for up to link_timeout_ms: channels just go on. After that, or when the guest has lost
 * the session, every channel is closed with the reason, and link_open fails at once until the link
 * is back. So a user of a channel needs no reconnection or resending of its own.
 */
#pragma once

#include "common/mux.h"
#include "common/protocol.h"
#include "providers/sandbox/sandbox.h"

/*
 * Opens a channel to one of the guest's services; it waits for a sandbox that is being created.
 * NULL, with EHOSTDOWN, ENODEV or EHOSTUNREACH, if the sandbox cannot be used now. Those are also
 * the codes with which the link closes a channel, or ETIMEDOUT if the guest may have acted.
 */
struct channel *link_open(struct sandbox *sandbox, const char *service, struct span args,
                          const struct channel_ops *ops, void *owner, struct error *err);
/* A call. Its result, after any bytes that the channel carried, goes to op->result. */
void link_call(struct sandbox *sandbox, const char *service, struct span args, struct op *op);
/* The guest has sent nonsense: end the session, later in this turn of the loop, and say why. */
void link_distrust(struct sandbox *sandbox, const struct error *why);

/* Whether the guest has answered and the stream is whole. */
bool link_is_up(const struct sandbox *sandbox);

extern struct link_stats {
    uint64_t links, connects, bytes_in, bytes_out;
} link_stats;
