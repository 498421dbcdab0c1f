/* All that a link knows of the sandbox that owns it: a table through which it asks and reports. */
#pragma once

#include "providers/link/link.h"

struct link_events {
    /* The link holds a reference while it runs callbacks that could drop the last one. */
    struct sandbox *(*ref)(struct sandbox *sandbox);
    void (*unref)(struct sandbox *sandbox);

    /* Whether the helper can be reached: 1 now, 0 once the sandbox is made, or -1 and why not. */
    int (*reach)(const struct sandbox *sandbox, struct error *err);
    /* While it is being made, its create decides how long to wait and whether to try again. */
    bool (*is_being_made)(const struct sandbox *sandbox);
    /* Whether it wants a link although no channel is open. */
    bool (*wants_link)(const struct sandbox *sandbox);
    /* Whether something uses it, so that a quiet link is not an idle one. */
    bool (*is_in_use)(const struct sandbox *sandbox);
    /* When its state last changed, by monotonic_ms. A call's deadline counts from then. */
    uint64_t (*changed_at)(const struct sandbox *sandbox);
    /* Whether a new channel to that service must wait for link_end_waiting. */
    bool (*must_wait)(const struct sandbox *sandbox, const char *service);

    /* Gets a stream, and answers with link_take_stream or link_attempt_failed. */
    void (*dial)(struct sandbox *sandbox);
    /* Drops a dial that is under way, if there is one. */
    void (*stop_dialling)(struct sandbox *sandbox);

    /* The helper knows nothing of this session yet, so its first channel can be opened. */
    void (*session_is_new)(struct sandbox *sandbox, struct mux *mux);
    /* There is a session to open channels in, and those of an earlier one may have been closed. */
    void (*can_open_channels)(struct sandbox *sandbox);
    void (*came_up)(struct sandbox *sandbox);
    /* An attempt failed, or the stream went silent. The provider may know why. */
    void (*attempt_failed)(struct sandbox *sandbox, const struct error *why);
    void (*went_silent)(struct sandbox *sandbox);
    /* The session has been given up, and what was in flight fails with `why`. */
    void (*gave_up)(struct sandbox *sandbox, const struct error *why);
    /* link_trouble may give another answer now. */
    void (*trouble_changed)(struct sandbox *sandbox);
};

struct link_spec {
    struct sandbox *sandbox;
    const struct link_events *events;
    const char *name;     /* for sentences; it must outlive the link */
    uint64_t idle_ms;     /* close a link that nothing has used for this long; 0 for never */
    bool is_never_silent; /* so an idle one needs no heartbeat */
};

/* The caller frees it, after link_close. */
struct link *link_new(const struct link_spec *spec);

/* Lets the channels that have had to wait go on. */
void link_end_waiting(struct link *link);
/* As link_close, except that those channels go on waiting. */
void link_close_session(struct link *link, const struct error *why);

/* The two answers to `dial`. */
void link_take_stream(struct link *link, struct stream *stream);
void link_attempt_failed(struct link *link, const struct error *why);
