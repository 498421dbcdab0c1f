/* Spreads the tasks of one piece of work over the processors that this process may use. */
#pragma once

#include "common/base.h"

#include <pthread.h>

struct thread_group {
    pthread_mutex_t lock;
    pthread_cond_t all_ended;
    size_t at_work, most; /* counting the thread that began the group, until that awaits it */
};

typedef void task_fn(void *task);

/* It is at most 8, since one file system gains little from more. */
size_t count_processors(void);

void threads_begin(struct thread_group *group);
/* Any thread of the group may offer a task. If no processor is free, this gives false, and the
 * caller does the task itself. */
bool threads_offer(struct thread_group *group, task_fn *run, void *task);
void threads_await(struct thread_group *group);
