/* Running the openshell command for a job. */
#include "providers/drivers/openshell/openshell.h"

enum {
    OUTPUT_LIMIT = 16 * MIB,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 1000,
    APPEARANCE_MS = 1500,
};

static void errand_free(struct errand *errand)
{
    child_cancel(errand->child);
    bootstrap_free(errand->bootstrap);
    timer_stop(&errand->pause);
    json_decref(errand->listed);
    words_free(&errand->argv);
    free(errand);
}

static void cancel(struct job *job)
{
    errand_free(job->data);
}

struct errand *errand_start(struct job *job)
{
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){ job, job->sandbox, monotonic_ms(), .pause_ms = FIRST_PAUSE_MS };
    job->data = errand;
    job->cancel = cancel;
    return errand;
}

void errand_end(struct errand *errand, const struct error *err)
{
    job_done(errand->job, err);
    errand_free(errand);
}

static void after_a_pause(struct errand *errand, void (*then)(struct timer *timer))
{
    timer_start(&errand->pause, errand->pause_ms, then);
    errand->pause_ms = MIN(errand->pause_ms * 2, LONGEST_PAUSE_MS);
}

static void launch(struct timer *pause);

static void get_again(struct timer *pause)
{
    struct errand *errand = container_of(pause, struct errand, pause);
    errand_get(errand, errand->reported);
}

/* An order to a sandbox goes back to the look before it, since the name may have changed hands. */
static bool wait_out_rate_limit(struct errand *errand)
{
    const struct gateway *gateway = errand->job->provider->data;
    errand->throttled_ms += errand->pause_ms;
    if (errand->throttled_ms > gateway->call_timeout_ms)
        return false;
    after_a_pause(errand, errand->verb && !errand->only_reads ? get_again : launch);
    return true;
}

static void on_exit_of(void *context, const struct child_result *result)
{
    struct errand *errand = context;
    struct error err = result->error;
    errand->child = NULL;
    bool did_nothing = err.code && openshell_explain(result, &err);
    if (!errand->only_reads)
        errand->job->made_nothing = did_nothing;
    if (err.code == EAGAIN && did_nothing && wait_out_rate_limit(errand))
        return;
    if (err.code == EAGAIN)
        err.code = EDQUOT;
    if (err.code == ETIMEDOUT && errand->only_reads)
        err.code = EHOSTUNREACH;
    errand->answered(errand, err.code ? &err : NULL, result->output);
}

static void launch(struct timer *pause)
{
    struct errand *errand = container_of(pause, struct errand, pause);
    /* Its log lines would go to standard output, and it looks for images in its directory. */
    const struct child_spec spec = {
        .argv = errand->argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", NULL },
        .dir = "/",
        .timeout_ms = errand->timeout_ms,
        .output_limit = OUTPUT_LIMIT,
    };
    errand->job->made_nothing &= errand->only_reads;
    errand->child = child_run(&spec, on_exit_of, errand);
}

static void run(struct errand *errand, const char *const *args, uint64_t timeout_ms,
                answer_fn *then)
{
    const struct provider *provider = errand->job->provider;
    struct words *argv = &errand->argv;
    struct error err;
    words_free(argv);
    words_add(argv, options_text(&provider->settings, "program", "openshell"));
    if (gateway_add_flags(provider->data, errand->sandbox, argv, &err) < 0) {
        then(errand, &err, NO_BYTES);
        return;
    }
    for (; *args; args++)
        words_add(argv, *args);
    errand->timeout_ms = timeout_ms;
    errand->answered = then;
    launch(&errand->pause);
}

void errand_ask(struct errand *errand, const char *const *args, answer_fn *then)
{
    const struct gateway *gateway = errand->job->provider->data;
    errand->only_reads = true;
    run(errand, args, gateway->call_timeout_ms, then);
}

void errand_order(struct errand *errand, const char *const *args, uint64_t timeout_ms,
                  answer_fn *then)
{
    errand->only_reads = false;
    run(errand, args, timeout_ms, then);
}

static void on_got(struct errand *errand, const struct error *err, struct span output)
{
    struct error failure;
    json_auto_t *report = err ? NULL : openshell_parse(output, &failure);
    if (!report || report_check(report, &failure) < 0)
        errand->reported(errand, err ? err : &failure, NULL);
    else if (!report_is_of(report, errand->sandbox))
        errand->reported(errand, ERROR(ENODEV, "another sandbox now has its name"), NULL);
    else
        errand->reported(errand, NULL, report);
}

void errand_get(struct errand *errand, report_fn *then)
{
    errand->reported = then;
    errand->asked_at = monotonic_ms();
    errand_ask(errand, ARGS("sandbox", "get", errand->sandbox->native_name, "-o", "json"), on_got);
}

bool errand_asked_too_soon(const struct errand *errand)
{
    return errand->asked_at - errand->began < APPEARANCE_MS;
}

void errand_get_again(struct errand *errand, report_fn *then)
{
    errand->reported = then;
    after_a_pause(errand, get_again);
}
