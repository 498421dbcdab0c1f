/*
 * The runs of a shell share its keeper, so the kernel cannot tell their processes apart. Each is
 * claimed for a run when it is first seen, and there is a census between any two runs.
 */
#include "providers/guest/runs/shell.h"

#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

struct claim {
    pid_t pid;
    uint64_t born;
    struct run *run;
    bool is_seen;
    UT_hash_handle hh;
};

static struct claim *find_claim(const struct shell *shell, const struct process *process)
{
    struct claim *claim;
    HASH_FIND_INT(shell->claims, &process->pid, claim);
    return claim && claim->born == process->born ? claim : NULL;
}

static void stake_claim(struct shell *shell, const struct process *process, struct run *run)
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

static bool writes_to(pid_t pid, const struct run *run)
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
static struct run *guess_owner(const struct shell *shell, const struct process *elder)
{
    struct run *latest = shell->members->shell_prev, *run;
    if (latest == shell->members || elder->parent == shell->pid)
        return latest;
    cleanup_free char *id = marked_run(elder->pid);
    DL_FOREACH2 (shell->members, run, shell_next)
        if ((id && streq(id, run->spec.id)) || writes_to(elder->pid, run))
            return run;
    return latest;
}

static struct run *find_owner(struct shell *shell, const struct process *process,
                              const struct process *elder)
{
    if (!shell->members || (process->pid == shell->pid && !shell->is_dead))
        return NULL;
    const struct claim *claim = find_claim(shell, process);
    if (!claim)
        claim = find_claim(shell, elder);
    struct run *run = claim ? claim->run : guess_owner(shell, elder);
    stake_claim(shell, process, run);
    return run;
}

static bool count_process(void *shell, const struct process *process, const struct process *elder)
{
    struct run *run = find_owner(shell, process, elder);
    if (run)
        run->processes++;
    return run;
}

static bool is_owned_by(void *context, const struct process *process, const struct process *elder)
{
    struct run *run = context;
    return find_owner(run->shell, process, elder) == run;
}

static struct family family_of(const struct shell *shell)
{
    return (struct family){ keeper_pid(shell->keeper), shell->is_dead ? 0 : shell->pid };
}

struct family census_family(struct run *run)
{
    struct family family = family_of(run->shell);
    family.includes = is_owned_by;
    family.context = run;
    return family;
}

static void drop_claims(struct shell *shell, bool keeps_seen)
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

void census_take(struct shell *shell)
{
    struct family family = family_of(shell);
    family.includes = count_process;
    family.context = shell;
    struct run *run;
    DL_FOREACH2 (shell->members, run, shell_next)
        run->processes = 0;
    for (struct claim *claim = shell->claims; claim; claim = claim->hh.next)
        claim->is_seen = false;
    family_signal(&family, 0);
    drop_claims(shell, true);
}

bool census_stands(const struct shell *shell)
{
    struct process process;
    for (const struct claim *claim = shell->claims; claim; claim = claim->hh.next)
        if (!read_process(claim->pid, &process) || process.is_dead || process.born != claim->born)
            return false;
    return true;
}

void census_forget(struct shell *shell)
{
    drop_claims(shell, false);
}
