/* What a run's files say. */
#pragma once

#include "providers/runs/run.h"

extern const char *const outcome_names[OUTCOME_LOST + 1];

/* A number, or the string "failed" or "lost". */
json_t *end_exit_json(const struct run_end *end);
/* The same as text, without a newline. */
void end_render_exit(const struct run_end *end, struct buf *out);

const char *run_status(const struct run *run);
/* The line in `exit`, without its newline; nothing until it has ended. */
void run_render_exit(const struct run *run, struct buf *out);
json_t *run_info(const struct run *run);
/* What `info` says once `exit` is shown, for a run whose end is known. */
json_t *run_final_info(const struct run *run);
/* Its script, or its arguments quoted, for people. */
void run_describe(const struct run *run, struct buf *out);
/* Asks what one that has processes has used so far, for the next look at its `info`. Opens no link.
 */
void run_measure(struct run *run);
