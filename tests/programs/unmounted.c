/*
 * usage: unmounted STATE NAME create [KEY=VALUE...] | run ID SCRIPT | snapshot NAME | VERB
 * Does one thing to local/NAME with the daemon's core and no mount, for users who may not open
 * /dev/fuse. `run` waits for the run's end and prints its exit status.
 */
#include "journal/state.h"
#include "providers/manage/config.h"
#include "providers/manage/parts.h"
#include "providers/runs/draft.h"
#include "providers/runs/info.h"
#include "providers/runs/start.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/trash.h"

#include <signal.h>
#include <stdio.h>

static _Noreturn void die(const struct error *err)
{
    fprintf(stderr, "%s: %s\n", strerror(err->code), err->text);
    _exit(1);
}

static bool is_waiting;

static void on_done(void *context, const struct error *err, struct span result)
{
    if (err)
        die(err);
    is_waiting = false;
    uv_stop(uv_default_loop());
}

static struct op *expect(void)
{
    is_waiting = true;
    return op_then(on_done, NULL);
}

static void await(void)
{
    while (is_waiting)
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static int run_script(struct sandbox *sandbox, const char *id, const char *script,
                      struct error *err)
{
    struct run *run = run_make(sandbox, id, err);
    if (!run || draft_write(run, DRAFT_CMD, 0, span_of(script), err) < 0)
        return -1;
    run_start(run, expect());
    for (await(); !run_has_ended(run); await())
        op_wait(&run->watchers, expect());
    cleanup_buf struct buf status = { 0 };
    run_render_exit(run, &status);
    return dprintf(STDOUT_FILENO, "%s\n", buf_string(&status));
}

static int act(struct provider *local, const char *name, char **args, struct error *err)
{
    struct options options = { 0 };
    if (streq(args[0], "create"))
        return sandbox_options_parse(local, args + 1, &options, err) == 0 &&
                       lifecycle_create(local, name, &options, NULL, expect(), err)
                   ? 0
                   : -1;
    struct sandbox *sandbox = sandbox_find(local, name);
    if (!sandbox)
        return error_set(err, ENOENT, "there is no sandbox %s", name);
    sandbox_inspect(sandbox, expect());
    await();
    if (streq(args[0], "run"))
        return run_script(sandbox, args[1], args[2], err);
    static const enum verb verbs[] = { VERB_START,    VERB_STOP, VERB_PAUSE,  VERB_RESUME,
                                       VERB_SNAPSHOT, VERB_FORK, VERB_DESTROY };
    int index = parse_choice(args[0], "start|stop|pause|resume|snapshot|fork|destroy", err);
    static struct words names;
    static const struct options no_changes;
    names = (struct words){ args + 1, 1 };
    struct order order = { .name = args[1], .words = &names, .copies = 1, .changes = &no_changes };
    if (index >= 0) {
        order.verb = verbs[index];
        lifecycle_order(sandbox, &order, expect());
    }
    return index;
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc < 4)
        die(ERROR(EINVAL, "too few arguments"));
    signal(SIGPIPE, SIG_IGN);
    parts_register();
    link_timeout_ms = destroy_timeout_ms = 30000;
    if (state_open(argv[1], &err) < 0 || config_load(NULL, false, &err) < 0)
        die(&err);
    empty_trash_soon(); /* as the daemon does, which starts the thread pool */
    providers_start(expect());
    await();
    if (act(provider_find("local"), argv[2], argv + 3, &err) < 0)
        die(&err);
    await();
    _exit(0);
}
