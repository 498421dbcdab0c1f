#include "providers/runs/shells.h"

#include "providers/runs/roster.h"

enum {
    SHELLS_MAX = 1024
};

struct shell *shell_find(struct sandbox *sandbox, const char *name)
{
    struct shell *shell;
    HASH_FIND_STR(roster_of(sandbox)->shells, name, shell);
    return shell;
}

int shell_update(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    const char *name = get_string(in);
    uint8_t status = get_u8(in);
    const char *cwd = get_string(in);
    struct span names = get_bytes(in);
    struct shell *shell = shell_find(sandbox, name);
    if (in->bad || status > SHELL_DEAD || check_name("shell", name, err) < 0)
        return error_set(err, EPROTO, "a malformed shell");
    if (!shell && HASH_COUNT(roster->shells) >= SHELLS_MAX)
        return 0;
    if (!shell) {
        shell = NEW(struct shell);
        shell->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, roster->shells, shell->name, strlen(name), shell);
    }
    shell->status = status;
    free(shell->cwd);
    shell->cwd = xstrndup(cwd, PATH_MAX);
    buf_clear(&shell->env_names);
    for (const char *each; shell->env_names.len < 64 * KIB && (each = list_next(&names));)
        buf_printf(&shell->env_names, "%.255s\n", each);
    return 0;
}

void shells_forget(struct sandbox *sandbox)
{
    struct roster *roster = roster_of(sandbox);
    struct shell *shell = roster->shells;
    HASH_CLEAR(hh, roster->shells);
    for (struct shell *next; shell; shell = next) {
        next = shell->hh.next;
        buf_free(&shell->env_names);
        free(shell->cwd);
        free(shell->name);
        free(shell);
    }
}
