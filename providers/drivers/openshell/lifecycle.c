/* Starting, stopping and deleting: a command, and then a wait until the gateway shows its effect.
 */
#include "providers/drivers/openshell/openshell.h"

enum {
    ERROR_GRACE_MS = 5000 /* a stop can pass through Error on its way */
};

static const struct wanted_phase {
    const char *verb;
    const char *done;      /* NULL if the sandbox is then not found */
    const char *under_way; /* phases, as "a|b" */
} starting = { "start", "Ready", "Starting|Provisioning" },
  stopping = { "stop", "Stopped", "Stopping" }, deleting = { "delete" };

static TASK_VARIABLES(change_of, struct wanted_phase, NULL);

/* Its words prove nothing: "Deleted" comes while the sandbox is still there. */
static void on_ordered(struct task *task, const struct error *err, struct span output)
{
    if (err)
        task_end(task, err);
}

static void on_identified(struct task *task, const struct error *err, json_t *record)
{
    const struct gateway *gateway = provider_data(task->provider);
    const char *name = sandbox_native_name(task->sandbox);
    if (err)
        task_end(task, err);
    else
        openshell_order(task, ARGS("sandbox", change_of(task)->verb, name),
                        gateway->change_timeout_ms, on_ordered);
}

/* The command takes only a name, and must not reach a namesake. */
static void identify_and_order(struct task *task)
{
    openshell_get(task, on_identified);
}

static bool is_under_way(const struct task *task, const char *phase)
{
    return parse_choice(phase, change_of(task)->under_way, &(struct error){ 0 }) >= 0 ||
           (streq(phase, "Error") && task_step_ms(task) < ERROR_GRACE_MS);
}

static void on_progress(struct task *task, const struct error *err, json_t *record)
{
    const struct wanted_phase *change = change_of(task);
    const char *phase = dig_text(record, "phase");
    if (err && err->code != ENODEV)
        task_fail(task, ETIMEDOUT, "the %s was accepted, but is not confirmed: %s", change->verb,
                  err->text);
    else if (err)
        task_end(task, change->done ? err : NULL);
    else if (!change->done || is_under_way(task, phase))
        task_repeat(task);
    else if (!streq(phase, change->done))
        task_fail(task, EREMOTEIO, "after the %s its phase is %.40s", change->verb, phase);
}

static void await_effect(struct task *task)
{
    openshell_get(task, on_progress);
}

static void begin_change(struct job *job, const struct wanted_phase *change)
{
    static step_fn *const plan[] = { identify_and_order, await_effect, NULL };
    *change_of(task_start(job, NULL, plan)) = *change;
}

void openshell_start(struct job *job)
{
    begin_change(job, &starting);
}

void openshell_stop(struct job *job)
{
    begin_change(job, &stopping);
}

void openshell_destroy(struct job *job)
{
    begin_change(job, &deleting);
}
