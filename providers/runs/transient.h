/*
 * A transient run, such as that of `sbxfs shell`, keeps its output only for its caller, who holds
 * `follow` open. The output is in files that have no name, here and in the sandbox, so no crash can
 * leave it behind. When the caller leaves, the output is erased and the run is hung up. Once it has
 * no process either, the run is removed.
 */
#pragma once

#include "providers/runs/run.h"

/* Before its start. Fails unless it has a reader. */
int transient_open(struct run *run, struct error *err);
void transient_close(struct run *run);
/* Its output has been erased, and whatever more it prints is dropped. */
bool run_has_lost_caller(const struct run *run);

uint64_t transient_size(const struct run *run, int stream);
/* Stores bytes at `offset` of a stream, less those that are held already. */
int transient_add(struct run *run, int stream, uint64_t offset, struct span bytes,
                  struct error *err);
/* Removes it if it is transient and done, and its caller has left. */
void transient_remove_if_over(struct run *run);

/* For any run's `follow` files. The path is for openat on the state directory; free it. */
char *run_output_path(const struct run *run, int stream);
void run_add_reader(struct run *run);
void run_drop_reader(struct run *run);
