/*
 * From a stream to a POSIX shell, to a stream to the guest. The shell may print first, and may be
 * on a terminal. A helper that is there already costs one round trip; putting it there costs two,
 * and needs /bin/sh, mkdir, head or dd, cksum or wc, chmod and mv. Only the stream towards the
 * sandbox has to carry binary bytes, and no end of file is ever sent.
 */
#pragma once

#include "providers/driver.h"

/*
 * All that most drivers' `connect` needs: installs the helper in `dir` if that version is not
 * there, and ends the job with the stream of its relay. It takes `shell`, job->data and
 * job->cancel.
 */
void bootstrap_connect(struct job *job, struct stream *shell, const char *dir);

/* Nothing here need outlive the call that takes it, but `greeting`. */
struct bootstrap_spec {
    const char *dir; /* the helper's: absolute, or from "~/" or where the shell starts */
    /*
     * What to do there; NULL for "install_helper; relay". It has $dir, which it may change, and:
     *   install_helper        makes $dir, puts the helper in it if need be, and sets $helper
     *   relay [COMMAND]       becomes "$helper" relay "$dir"; success is its greeting
     *   finish                success, with no stream
     *   fail KIND SENTENCE    KIND is gone (ENODEV), stopped (EHOSTDOWN), invalid (EINVAL) or
     *                         failed (EREMOTEIO). What the last tool printed is added. It first
     *                         calls undo, a function that the script may define
     *   say fact KEY VALUE    a line for bootstrap_fact
     * So a stop is: install_helper; "$helper" stop "$dir" || fail failed 'cannot stop'; finish
     */
    const char *script;
    const char *const *variables; /* NAME, VALUE, ..., NULL. They show in the process list there */
    const char *greeting;         /* what COMMAND prints first; NULL for GUEST_GREETING */
    uint64_t patience_ms;         /* for the shell's first answer; 0 leaves that to the caller */
};

struct bootstrap;
typedef void bootstrap_done_fn(void *context, const struct error *err);

/*
 * Takes `shell`. `done` is called once, and not before this returns. An error of the stream's own
 * keeps its code. The caller ends with one of the next two, at any time or from inside `done`.
 */
struct bootstrap *bootstrap_start(struct stream *shell, const struct bootstrap_spec *spec,
                                  bootstrap_done_fn *done, void *context);
/* After a successful relay, it becomes the stream, which begins with the greeting. */
struct stream *bootstrap_stream(struct bootstrap *self);
/* Closes the shell's stream, and `done` does not follow. NULL is allowed. */
void bootstrap_free(struct bootstrap *self);

/* What the script said for `key`, or NULL. The sandbox chose it. */
const char *bootstrap_fact(const struct bootstrap *self, const char *key);
/* Whether the script has begun, and has not ended in `fail`. */
bool bootstrap_may_have_acted(const struct bootstrap *self);
