/* Running the openshell command for a job. */
#include "providers/openshell/openshell.h"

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

static const char *pinned(const struct sandbox *sandbox, const char *key, const char *otherwise)
{
    const char *text = sandbox ? json_string_value(json_object_get(sandbox->memo, key)) : NULL;
    return text ? text : otherwise;
}

void gateway_pin(struct sandbox *sandbox)
{
    const struct gateway *gateway = sandbox->provider->data;
    json_object_set_new(sandbox->memo, "gateway", json_string(gateway->name));
    json_object_set_new(sandbox->memo, "gateway_workspace", json_string(gateway->workspace));
}

bool gateway_differs(const struct sandbox *sandbox)
{
    const struct gateway *gateway = sandbox->provider->data;
    return !streq(pinned(sandbox, "gateway", gateway->name), gateway->name) ||
           !streq(pinned(sandbox, "gateway_workspace", gateway->workspace), gateway->workspace);
}

static void on_exit_of(void *context, const struct child_result *result)
{
    struct errand *errand = context;
    struct error err = result->error;
    errand->child = NULL;
    bool did_nothing = err.code && openshell_explain(result, &err);
    if (errand->only_reads && err.code == ETIMEDOUT)
        err.code = EHOSTUNREACH;
    if (!errand->only_reads)
        errand->job->made_nothing = did_nothing;
    errand->answered(errand, err.code ? &err : NULL, result->output);
}

static void run(struct errand *errand, const char *const *args, uint64_t timeout_ms,
                answer_fn *then)
{
    const struct provider *provider = errand->job->provider;
    const struct gateway *gateway = provider->data;
    const char *name = pinned(errand->sandbox, "gateway", gateway->name);
    cleanup_words struct words argv = { 0 };
    words_add(&argv, options_text(&provider->settings, "program", "openshell"));
    if (*name) {
        words_add(&argv, "--gateway");
        words_add(&argv, name);
    }
    words_add(&argv, "--workspace");
    words_add(&argv, pinned(errand->sandbox, "gateway_workspace", gateway->workspace));
    for (; *args; args++)
        words_add(&argv, *args);

    /* Its log lines would go to standard output, and it looks for images in its directory. */
    const struct child_spec spec = {
        .argv = argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", NULL },
        .dir = "/",
        .timeout_ms = timeout_ms,
        .output_limit = OUTPUT_LIMIT,
    };
    errand->answered = then;
    errand->child = child_run(&spec, on_exit_of, errand);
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
    errand->job->made_nothing = false;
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

static void after_pause(struct timer *timer)
{
    struct errand *errand = container_of(timer, struct errand, pause);
    errand_get(errand, errand->reported);
}

void errand_get_again(struct errand *errand, report_fn *then)
{
    errand->reported = then;
    timer_start(&errand->pause, errand->pause_ms, after_pause);
    errand->pause_ms = MIN(errand->pause_ms * 2, LONGEST_PAUSE_MS);
}
