/*
 * The runs of a shell share its keeper, so the kernel cannot tell their processes apart. Each is
 * claimed for a run when it is first seen, and the owners are updated between any two runs.
 */
#include "providers/guest/runs/shell.h"

#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

struct claim {
    pid_t pid;
    uint64_t born;
    struct guest_run *run;
    bool is_seen;
    UT_hash_handle hh;
};

static struct claim *find_claim(const struct guest_shell *shell,
                                const struct guest_process *process)
{
    struct claim *claim;
    HASH_FIND_INT(shell->claims, &process->pid, claim);
    return claim && claim->born == process->born ? claim : NULL;
}

static void set_claim(struct guest_shell *shell, const struct guest_process *process,
                      struct guest_run *run)
{
    struct claim *claim;
    HASH_FIND_INT(shell->claims, &process->pid, claim);
    if (!claim) {
        claim = NEW(struct claim);
        claim->pid = process->pid;
        HASH_ADD_INT(shell->claims, pid, claim);
    }
    claim->born = process->born;
    claim->run = run;
    claim->is_seen = true;
}

static bool writes_to(pid_t pid, const struct guest_run *run)
{
    for (int stream = 0; stream < STREAMS; stream++) {
        char path[48];
        struct stat theirs, ours;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, STDOUT_FILENO + stream);
        if (stat(path, &theirs) == 0 && fstat(run->output[stream].pipe.fd, &ours) == 0 &&
            theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino)
            return true;
    }
    return false;
}

/* A new orphan may come from what an earlier run left; its environment or its output shows it. */
static struct guest_run *guess_owner(const struct guest_shell *shell,
                                     const struct guest_process *ancestor)
{
    struct guest_run *latest = shell->members->shell_prev, *run;
    if (latest == shell->members || ancestor->parent == shell->pid)
        return latest;
    cleanup_free char *id = marked_run(ancestor->pid);
    DL_FOREACH2 (shell->members, run, shell_next)
        if ((id && streq(id, run->spec.id)) || writes_to(ancestor->pid, run))
            return run;
    return latest;
}

static struct guest_run *find_owner(struct guest_shell *shell, const struct guest_process *process,
                                    const struct guest_process *ancestor)
{
    if (!shell->members || (process->pid == shell->pid && !shell->is_dead))
        return NULL;
    const struct claim *claim = find_claim(shell, process);
    if (!claim)
        claim = find_claim(shell, ancestor);
    struct guest_run *run = claim ? claim->run : guess_owner(shell, ancestor);
    set_claim(shell, process, run);
    return run;
}

static bool count_process(void *shell, const struct guest_process *process,
                          const struct guest_process *ancestor)
{
    struct guest_run *run = find_owner(shell, process, ancestor);
    if (run)
        run->processes++;
    return run;
}

static bool is_owned_by(void *context, const struct guest_process *process,
                        const struct guest_process *ancestor)
{
    struct guest_run *run = context;
    return find_owner(run->shell, process, ancestor) == run;
}

static struct process_tree process_tree_of_shell(const struct guest_shell *shell)
{
    return (struct process_tree){ keeper_pid(shell->keeper), shell->is_dead ? 0 : shell->pid };
}

struct process_tree process_tree_of_run(struct guest_run *run)
{
    struct process_tree tree = process_tree_of_shell(run->shell);
    tree.includes = is_owned_by;
    tree.context = run;
    return tree;
}

static void drop_claims(struct guest_shell *shell, bool keeps_seen)
{
    struct claim *next = shell->claims;
    HASH_CLEAR(hh, shell->claims);
    for (struct claim *claim; (claim = next);) {
        next = claim->hh.next;
        if (keeps_seen && claim->is_seen)
            HASH_ADD_INT(shell->claims, pid, claim);
        else
            free(claim);
    }
}

void process_owners_update(struct guest_shell *shell)
{
    struct process_tree tree = process_tree_of_shell(shell);
    tree.includes = count_process;
    tree.context = shell;
    struct guest_run *run;
    DL_FOREACH2 (shell->members, run, shell_next)
        run->processes = 0;
    for (struct claim *claim = shell->claims; claim; claim = claim->hh.next)
        claim->is_seen = false;
    process_tree_signal(&tree, 0);
    drop_claims(shell, true);
}

bool process_owners_are_current(const struct guest_shell *shell)
{
    struct guest_process process;
    for (const struct claim *claim = shell->claims; claim; claim = claim->hh.next)
        if (!read_process(claim->pid, &process) || process.is_dead || process.born != claim->born)
            return false;
    return true;
}

void process_owners_forget(struct guest_shell *shell)
{
    drop_claims(shell, false);
}
