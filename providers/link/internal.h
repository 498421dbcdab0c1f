/* What the files that keep a link share. */
#pragma once

#include "providers/link/owner.h"

struct session {
    struct link *link;
    struct mux *mux;
    uint64_t id;
    bool is_known; /* to the helper */
    int offer;     /* a worker's end of a bypass, until it has been sent; or -1 */
    struct error why_ended;
    struct soon ending;
};

struct link {
    struct sandbox *sandbox;
    const struct link_events *events;
    const char *name;
    uint64_t idle_ms;
    bool is_never_silent;
    struct session *session;
    struct session *waiting; /* has the channels that must wait, and never a stream; or NULL */

    enum {
        IDLE,
        DIALING,
        AWAITING_GREETING,
        AWAITING_WELCOME,
        UP
    } phase;
    struct stream *stream;
    struct buf heard;
    size_t noise;
    bool is_stream_full;
    struct soon flush;
    struct timer rest; /* after input that was costly; meanwhile more of it goes to the backlog */
    struct buf backlog;
    bool is_stream_over; /* but for the backlog */

    struct error trouble; /* of the last attempt; cleared when one succeeds */
    bool is_down;         /* patience has run out, and calls fail at once */
    uint64_t broke_at, attempted_at, backoff_ms;
    uint64_t lied_at, penalty_ms;
    uint64_t times_up;
    struct timer attempt, retry, patience;

    struct timer heartbeat;
    int quiet_heartbeats, calls;
    uint64_t activity, active_at;
};

/* link.c */
void session_begin(struct link *link, uint64_t id);
void session_end(struct link *link, const struct error *why);
/* Gives the session up unless the link comes up in that time. */
void link_be_patient(struct link *link, uint64_t ms);
/* What can become of a stream. */
void link_come_up(struct link *link);
void link_broke(struct link *link, uint64_t patience_ms);

/* dial.c */
void link_dial(struct link *link);
void link_flush_soon(struct link *link);
/* Closes the stream, or ends the attempt at one. The session stays. */
void link_hang_up(struct link *link);
/* After input that was costly, its source rests for half as long as it has held the loop, so that a
 * flood leaves time for others. `began_ms` is from link_cpu_ms. Gives whether it started `rest`. */
bool link_rest_if_costly(struct timer *rest, uint64_t began_ms, void (*rested)(struct timer *));
uint64_t link_cpu_ms(void);

/* heartbeat.c */
void link_start_heartbeat(struct link *link);
