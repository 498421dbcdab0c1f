/* Every shell, by name. One that has been replaced is kept until its last process is gone. */
#include "common/text.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/shell.h"

#include <signal.h>
#include <utlist.h>

static struct guest_shell *shells;

static struct guest_shell *find_shell(const char *name)
{
    struct guest_shell *shell;
    DL_FOREACH (shells, shell)
        if (!shell->is_replaced && streq(shell->name, name))
            break;
    return shell;
}

static void put_shell(struct buf *out, const struct guest_shell *shell)
{
    cleanup_buf struct buf names = { 0 };
    bool is_busy = shell->current || shell->queue;
    list_add_names(&names, buf_span(&shell->exports));
    size_t mark = message_begin(out, INDEX_SHELL);
    put_string(out, shell->name);
    put_u8(out, shell->is_dead ? SHELL_DEAD : is_busy ? SHELL_BUSY : SHELL_IDLE);
    put_string(out, shell->directory);
    put_bytes(out, buf_span(&names));
    message_end(out, mark);
}

void put_shells(struct buf *out)
{
    const struct guest_shell *shell;
    DL_FOREACH (shells, shell)
        if (!shell->is_replaced)
            put_shell(out, shell);
}

void shell_announce(const struct guest_shell *shell)
{
    cleanup_buf struct buf message = { 0 };
    if (!shell->is_replaced)
        put_shell(&message, shell);
    roster_announce(buf_span(&message));
}

void shell_release(struct guest_shell *shell)
{
    if (shell->keeper || !shell->is_replaced)
        return;
    DL_DELETE(shells, shell);
    buf_free(&shell->exports);
    free(shell->directory);
    free(shell->program);
    free(shell->name);
    free(shell);
}

static struct guest_shell *shell_new(const struct guest_run *first, struct guest_shell *old,
                                     struct error *err)
{
    struct guest_shell *shell = NEW(struct guest_shell);
    bool resumes = old && old->is_resumable;
    shell->name = xstrdup(first->spec.shell);
    shell->program = xstrdup(launch_shell_name(first->spec.env));
    shell->order = first->entry->order;
    shell->directory = xstrdup(resumes ? old->directory : guest.workspace);
    if (resumes)
        buf_add_span(&shell->exports, buf_span(&old->exports));
    DL_APPEND(shells, shell);

    bool has_started = shell_start(shell, first, err) == 0;
    struct guest_shell *spare = has_started ? old : shell;
    if (spare) {
        spare->is_replaced = true;
        shell_release(spare);
    }
    return has_started ? shell : NULL;
}

int shell_submit(struct guest_run *run, struct error *err)
{
    if (check_name("shell", run->spec.shell, err) < 0)
        return -1;
    if (run_has_terminal(run))
        return error_set(err, EINVAL, "a run in a shell cannot have a tty: use inherit=%s",
                         run->spec.shell);
    struct guest_shell *shell = find_shell(run->spec.shell);
    if (!shell || shell->is_dead || shell->kill_signal)
        shell = shell_new(run, shell, err);
    if (!shell)
        return -1;
    shell_enqueue(shell, run);
    return 0;
}

int shell_inheritance(const char *name, const char **directory, struct span *exports,
                      struct error *err)
{
    const struct guest_shell *shell = find_shell(name);
    if (!shell)
        return error_set(err, EINVAL, "there is no shell %s: a run with shell=%s starts it", name,
                         name);
    *directory = shell->directory;
    *exports = buf_span(&shell->exports);
    return 0;
}

static void order_kill(struct guest_shell *shell, int number)
{
    if (shell->kill_signal != SIGKILL)
        shell->kill_signal = number;
    shell_review(shell);
}

static void on_grace_over(struct guest_timer *timer)
{
    order_kill(container_of(timer, struct guest_shell, grace), SIGKILL);
}

static bool is_named(const struct guest_shell *shell, const char *name)
{
    return !name || streq(shell->name, name);
}

void shell_kill(const char *name, uint64_t grace_ms)
{
    struct guest_shell *shell;
    struct guest_run *run;
    DL_FOREACH (shells, shell) {
        if (!is_named(shell, name))
            continue;
        shell->is_resumable = false;
        if (!shell->keeper)
            continue;
        DL_FOREACH2 (shell->members, run, shell_next)
            run_kill(run, OUTCOME_KILLED, "its shell was killed", grace_ms);
        if (grace_ms && !shell->grace.fire)
            timer_start(&shell->grace, grace_ms, on_grace_over);
        order_kill(shell, grace_ms ? SIGTERM : SIGKILL);
    }
}

bool shell_has_processes(const char *name, uint64_t last_order)
{
    const struct guest_shell *shell;
    DL_FOREACH (shells, shell)
        if (shell->keeper && is_named(shell, name) && shell->order <= last_order)
            return true;
    return false;
}
