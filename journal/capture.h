/*
 * A run's stdout and stderr on this side. The files are the truth: their sizes say where to go on
 * from, and the sandbox's hashes say whether they are right. A cursor file says how much of each
 * the merged `output` has shown.
 */
#pragma once

#include "common/protocol.h"
#include "journal/journal.h"

struct capture;

/* Makes the run's empty journal files, where they are missing. */
int capture_make_files(const struct journal *journal, const char *run, struct error *err);
/* Below the state directory. The caller frees it. */
char *capture_path(const struct journal *journal, const char *run, int stream);

struct capture *capture_open(struct journal *journal, const char *run, const char *cursor_path,
                             struct error *err);
void capture_close(struct capture *capture);
/* Goes over a slice of what the files held already: 1 while there is more, then 0, or -1. */
int capture_review(struct capture *capture, struct error *err);

uint64_t capture_size(const struct capture *capture, int stream);
/*
 * Bytes at `offset` of a stream; any that are held already must be the same. `hash`, if there is
 * one, is the sandbox's for the stream up to their end.
 */
int capture_add(struct capture *capture, int index, uint64_t offset, struct span bytes,
                const uint64_t *hash, struct error *err);
/* Whether the files hold what the sandbox had: exactly, or at least that if more may follow. */
int capture_check(const struct capture *capture, const struct stream_totals *totals, bool is_final,
                  struct error *err);

/* An unfinished line is held back, so that others do not cut into it, until this is called. */
bool capture_holds_line(const struct capture *capture);
int capture_show_held(struct capture *capture, bool is_last, struct error *err);
