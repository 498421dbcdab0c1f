#include "providers/sandbox/trash.h"

#include "common/log.h"
#include "journal/trash.h"
#include "providers/io/loop.h"
#include "providers/sandbox/provider.h"

static bool is_emptying, has_more_trash;
static struct error failure; /* the thread's, while it is emptying */

static pthread_mutex_t emptying = PTHREAD_MUTEX_INITIALIZER;

static void begin_emptying(void)
{
    pthread_mutex_lock(&emptying);
}

static void end_emptying(void)
{
    pthread_mutex_unlock(&emptying);
}

#ifdef __SANITIZE_ADDRESS__
/* Unlike libc's, ASan's allocator stays locked in a child that is forked while a thread is in it.
 */
__attribute__((constructor)) static void fork_between_emptyings(void)
{
    pthread_atfork(begin_emptying, end_emptying, end_emptying);
}
#endif

static void empty_trash(uv_work_t *work)
{
    begin_emptying();
    trash_empty(&failure);
    end_emptying();
}

static void on_emptied(uv_work_t *work, int status)
{
    static struct error reported; /* it would recur at each emptying, and hide other errors */
    if (failure.code && !streq(failure.text, reported.text)) {
        log_line("%s", failure.text);
        mount_error = reported = failure;
    }
    is_emptying = false;
    if (has_more_trash)
        empty_trash_soon();
}

void empty_trash_soon(void)
{
    static uv_work_t work;
    has_more_trash = is_emptying;
    if (!is_emptying)
        is_emptying = uv_queue_work(uv_default_loop(), &work, empty_trash, on_emptied) == 0;
}
