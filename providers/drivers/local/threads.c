#include "providers/drivers/local/threads.h"

#include <sched.h>

enum {
    PROCESSORS_MAX = 8
};

struct thread_start {
    struct thread_group *group;
    task_fn *run;
    void *task;
};

size_t count_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed)
               ? 1
               : MIN(CPU_COUNT(&allowed), PROCESSORS_MAX);
}

void threads_begin(struct thread_group *group)
{
    *group = (struct thread_group){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 1,
                                    count_processors() };
}

static bool take_processor(struct thread_group *group)
{
    pthread_mutex_lock(&group->lock);
    bool is_free = group->at_work < group->most;
    group->at_work += is_free;
    pthread_mutex_unlock(&group->lock);
    return is_free;
}

static void leave_processor(struct thread_group *group)
{
    pthread_mutex_lock(&group->lock);
    if (--group->at_work == 0)
        pthread_cond_signal(&group->all_ended);
    pthread_mutex_unlock(&group->lock);
}

static void *run_task(void *context)
{
    struct thread_start start = *(struct thread_start *)context;
    free(context);
    pthread_detach(pthread_self());
    start.run(start.task);
    leave_processor(start.group);
    return NULL;
}

bool threads_offer(struct thread_group *group, task_fn *run, void *task)
{
    pthread_t thread;
    if (!take_processor(group))
        return false;
    struct thread_start *start = NEW(struct thread_start);
    *start = (struct thread_start){ group, run, task };
    if (pthread_create(&thread, NULL, run_task, start) == 0)
        return true;
    free(start);
    leave_processor(group);
    return false;
}

void threads_await(struct thread_group *group)
{
    leave_processor(group);
    pthread_mutex_lock(&group->lock);
    while (group->at_work)
        pthread_cond_wait(&group->all_ended, &group->lock);
    pthread_mutex_unlock(&group->lock);
}
