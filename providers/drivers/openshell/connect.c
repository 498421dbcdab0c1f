/* The stream: ssh, set up as the openshell command says, to a shell in the sandbox. */
#include "providers/drivers/openshell/openshell.h"

#include "common/hash.h"
#include "providers/drivers/openshell/place-sh.h"
#include "providers/sandbox/sandbox.h"

enum {
    SSH_FAILED = 255,
    /* Its standard input has no back-pressure, and the command is ended once 4 MiB is waiting. */
    FLIGHT_LIMIT = 2 * MIB,
};

/* The sandbox writes to the same standard error, so it cannot prove the sandbox gone. */
static void explain(const struct child_result *result, struct error *why)
{
    if (result->status != SSH_FAILED && why->code != ENOEXEC)
        return;
    openshell_explain(result, why);
    if (why->code != EACCES)
        why->code = EHOSTUNREACH;
}

/* The block's lines become options, so there is no file to keep or to clear away. */
static int read_host_block(struct span block, struct words *argv, struct error *err)
{
    cleanup_free char *alias = NULL;
    for (struct span line; text_next_line(&block, &line);) {
        line = text_trim(line);
        cleanup_free char *text = xstrndup(line.data, line.len);
        if (after_prefix(text, "Host ")) {
            set_string(&alias, after_prefix(text, "Host "));
        } else if (alias && *text && *text != '#') {
            words_add(argv, "-o");
            words_add(argv, text);
        }
    }
    /* Without the proxy, ssh would take the alias for a host's name and go looking for it. */
    bool has_proxy = false;
    for (size_t i = 0; i < argv->count; i++)
        has_proxy |= after_prefix(argv->word[i], "ProxyCommand ") != NULL;
    if (!alias || !has_proxy)
        return error_set(err, EREMOTEIO, "openshell gave no usable ssh settings");
    words_add(argv, "--");
    words_add(argv, alias);
    words_add(argv, "exec /bin/sh");
    return 0;
}

/* Runs must not go on without their variables as if nothing had happened. */
static int check_birth(struct sandbox *sandbox, const char *birth, struct error *err)
{
    if (!birth)
        return 0;
    json_auto_t *found = json_integer((json_int_t)(XXH3_64bits(birth, strlen(birth)) >> 1));
    const json_t *known = json_object_get(sandbox->memo, "birth");
    if (!known) {
        json_object_set(sandbox->memo, "birth", found);
        return sandbox_save(sandbox, err);
    }
    if (json_equal(known, found))
        return 0;
    return error_set(err, EREMOTEIO,
                     "the helper's directory has been emptied, so the sandbox's env and "
                     "checkpoints are lost: write to ctl/renew to go on, and give env again with "
                     "ctl/ensure");
}

void openshell_renew(struct job *job)
{
    struct error err;
    json_object_del(job->sandbox->memo, "birth");
    if (link_trouble(job->sandbox->link)) /* or the next call would get the old answer */
        link_close(job->sandbox->link,
                   ERROR(EHOSTUNREACH, "%s was being renewed", job->sandbox->path));
    job_done(job, sandbox_save(job->sandbox, &err) < 0 ? &err : NULL);
}

static void on_greeted(void *context, const struct error *err)
{
    struct errand *errand = context;
    struct error loss;
    if (!err && check_birth(errand->sandbox, bootstrap_fact(errand->bootstrap, "birth"), &loss) < 0)
        err = &loss;
    if (!err)
        errand->job->stream = bootstrap_stream(steal(&errand->bootstrap));
    errand_end(errand, err);
}

static void on_ssh_config(struct errand *errand, const struct error *err, struct span block)
{
    static const char *const start[] = { "ssh", "-F", "/dev/null", "-T", "-oBatchMode=yes" };
    cleanup_words struct words argv = { 0 };
    struct error failure = err ? *err : (struct error){ 0 };
    for_each_row (word, start)
        words_add(&argv, *word);
    if (err || read_host_block(block, &argv, &failure) < 0) {
        failure.code = failure.code == ENODEV ? EREMOTEIO : failure.code; /* only get is believed */
        errand_end(errand, &failure);
        return;
    }
    struct stream *shell = child_stream(&(struct child_spec){
        .argv = argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", "SHELL=/bin/sh", NULL },
        .dir = "/",
        .explain = explain,
    });
    shell->flight_limit = FLIGHT_LIMIT;
    const char *usual_dir = options_text(&errand->job->provider->defaults, "guest-dir", "");
    const struct bootstrap_spec spec = {
        .dir = options_text(&errand->sandbox->options, "guest-dir", usual_dir),
        .script = PLACE_SH,
    };
    errand->bootstrap = bootstrap_start(shell, &spec, on_greeted, errand);
}

/* ssh goes by the name alone, and a namesake must not be given this sandbox's runs. */
static void on_found(struct errand *errand, const struct error *err, json_t *report)
{
    const char *phase = report_text(report, "phase");
    if (err)
        errand_end(errand, err);
    else if (streq(phase, "Ready"))
        errand_ask(errand, ARGS("sandbox", "ssh-config", errand->sandbox->native_name),
                   on_ssh_config);
    else
        errand_end(errand, ERROR(streq(phase, "Stopped") ? EHOSTDOWN : EHOSTUNREACH,
                                 "its phase is %.40s", phase));
}

void openshell_connect(struct job *job)
{
    errand_get(errand_start(job), on_found);
}
