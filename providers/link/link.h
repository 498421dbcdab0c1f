/*
 * The link to a sandbox's helper. It connects when it is first needed, and hides a cut or silent
 * stream for up to link_timeout_ms, during which channels just go on. After that, or when the
 * helper has lost the session, every channel is closed with the reason, and link_open fails at once
 * until the link is back. So the user of a channel never reconnects or resends.
 */
#pragma once

#include "common/mux.h"
#include "common/protocol.h"
#include "providers/io/loop.h"
#include "providers/io/stream.h"

struct link;
struct sandbox;

/* How long a call waits for a broken link: -o timeout. */
extern uint64_t link_timeout_ms;

/* Beyond -o timeout: how long the helper may take over what it can do at once. */
#define ANSWER_GRACE_MS 15000

/*
 * Opens a channel to one of the helper's services; it waits until a sandbox has been created.
 * NULL, with EHOSTDOWN, ENODEV or EHOSTUNREACH, if the sandbox cannot be used now. Those are also
 * the codes with which the link closes a channel, or ETIMEDOUT if the helper may have acted.
 */
struct channel *link_open(struct link *link, const char *service, struct span args,
                          const struct channel_ops *ops, void *owner, struct error *err);
/* A call. Its result, after any bytes that the channel carried, goes to op->result. */
void link_call(struct link *link, const char *service, struct span args, struct op *op);
/* A link with calls in flight is not idle, and is watched for silence. Gives their number. */
int link_count_call(struct link *link, int change);
/* The helper has sent nonsense: end the session, later in this turn of the loop, and say why. */
void link_distrust(struct link *link, const struct error *why);

/* Whether the helper has answered and the stream is whole. */
bool link_is_up(const struct link *link);
/* If the link has not been up since a mark, nothing asked of it since then has been sent. */
uint64_t link_mark(const struct link *link);
bool link_was_up_since(const struct link *link, uint64_t mark);
/* Why the last attempt to reach the helper failed, or NULL. */
const struct error *link_trouble(const struct link *link);

/* Connects, if the sandbox wants a link and there is none. */
void link_wake(struct link *link);
/* Closes the stream and every channel, and does not reconnect until it is needed. */
void link_close(struct link *link, const struct error *why);
/* Closes it if nothing has used it for that long. */
void link_close_if_idle(struct link *link, uint64_t ms);

extern struct link_stats {
    uint64_t links, connects, bytes_in, bytes_out;
} link_stats;
