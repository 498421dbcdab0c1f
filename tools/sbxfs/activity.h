/* What a sandbox is doing, from one look to the next. */
#pragma once

#include "tools/sbxfs/tree.h"

struct activity {
    unsigned runs, live_runs;
    double cpu_percent; /* of one core, over the live runs; negative until it has been measured */
    int64_t memory;     /* likewise */
    char last_line[256];
};

/* `memo` is an object that starts empty, and is given again with the same sandbox. */
void activity_measure(const char *sandbox_dir, const json_t *info, json_t *memo,
                      struct activity *activity);
