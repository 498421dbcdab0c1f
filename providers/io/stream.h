/* The one byte stream that a driver gives to a sandbox's guest. A driver embeds it in its own. */
#pragma once

#include "common/error.h"

struct stream {
    /* The driver's side. Neither calls back before it returns. */
    /* Gives how much it took. After taking less than all, it calls on_drain when it has room. */
    size_t (*write)(struct stream *stream, struct span bytes);
    /* Frees it; no callback follows. Allowed from inside any callback, and needed after on_end. */
    void (*close)(struct stream *stream);
    size_t flight_limit; /* for a transport with no back-pressure; 0 for the default */
    void (*enclose)(struct stream *stream, int fd); /* for stream_enclose; it may be NULL */

    /* The user's side, set before the loop turns again. */
    void *user;
    void (*on_data)(struct stream *stream, struct span bytes);
    void (*on_drain)(struct stream *stream);
    void (*on_end)(struct stream *stream, const struct error *why); /* never NULL */
};

/* Takes a descriptor, and sends it with the next bytes if the stream can. It may not arrive. */
void stream_enclose(struct stream *stream, int fd);

/* Over a connected socket, or a pair of pipes. It owns the descriptors, which may be the same. */
struct stream *stream_from_fds(int in, int out);
