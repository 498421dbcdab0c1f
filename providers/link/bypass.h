/*
 * A channel to one of the helper's workers, whose bytes bypass the supervisor if the sandbox is on
 * this machine. They then go over a socket that only the daemon and the worker have, and the
 * channel carries nothing but its end. Its user cannot tell which way the bytes go.
 */
#pragma once

#include "providers/link/link.h"

struct bypass;

struct bypass_ops {
    void (*data)(void *owner, struct span bytes);
    /* The worker or the session has ended. `err` is NULL for success. It has been freed. */
    void (*closed)(void *owner, const struct error *err);
};

/* As link_open. */
struct bypass *bypass_open(struct link *link, const char *service, struct span args,
                           const struct bypass_ops *ops, void *owner, struct error *err);
/* Takes all of it, and queues what cannot go yet. */
void bypass_write(struct bypass *bypass, struct span bytes);
size_t bypass_queued(const struct bypass *bypass);
/* Frees it, and drops what is queued. No callback follows. */
void bypass_close(struct bypass *bypass, const struct error *why);
