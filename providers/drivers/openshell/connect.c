/* The stream: ssh, set up as the openshell command says, to a shell in the sandbox. */
#include "providers/drivers/openshell/openshell.h"

#include "common/hash.h"
#include "providers/drivers/openshell/place-sh.h"
#include "providers/kit/shell/bootstrap.h"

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

/* The proxy looks its gateway up by name, and does not read the variable that overrides that. */
static void add_endpoint(struct buf *command)
{
    cleanup_buf struct buf word = { 0 };
    buf_quote(&word, gateway_endpoint());
    buf_puts(command, " --server ");
    for (const char *at = buf_string(&word); *at; at++) /* ssh expands % */
        buf_add(command, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
}

static void add_setting(struct words *argv, const char *line)
{
    cleanup_buf struct buf setting = { 0 };
    buf_puts(&setting, line);
    if (after_prefix(line, "ProxyCommand ") && *gateway_endpoint())
        add_endpoint(&setting);
    words_add(argv, "-o");
    words_add(argv, buf_string(&setting));
}

/* The block's lines become options, so there is no file to keep or to clear away. */
static int read_host_block(struct span block, struct words *argv, struct error *err)
{
    cleanup_free char *alias = NULL;
    for (struct span line; text_next_line(&block, &line);) {
        line = text_trim(line);
        cleanup_free char *text = xstrndup(line.data, line.len);
        if (after_prefix(text, "Host "))
            set_string(&alias, after_prefix(text, "Host "));
        else if (alias && *text && *text != '#')
            add_setting(argv, text);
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

/*
 * The helper's directory holds a random word, `birth`. A new one means that the directory was
 * emptied, and runs must not go on without their variables as if nothing had happened.
 */
static int check_birth(struct sandbox *sandbox, const char *birth, struct error *err)
{
    if (!birth)
        return 0;
    json_auto_t *found = json_integer((json_int_t)(XXH3_64bits(birth, strlen(birth)) >> 1));
    const json_t *known = json_object_get(sandbox_memo(sandbox), "birth");
    if (!known) {
        json_object_set(sandbox_memo(sandbox), "birth", found);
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
    json_object_del(sandbox_memo(job->sandbox), "birth");
    sandbox_retry_link(job->sandbox);
    job_done(job, sandbox_save(job->sandbox, &err) < 0 ? &err : NULL);
}

static void on_greeted(struct task *task, const struct error *err)
{
    const char *birth = bootstrap_fact(task_bootstrapped(task), "birth");
    struct error loss;
    if (!err && check_birth(task->sandbox, birth, &loss) < 0)
        err = &loss;
    task_end_with_relay(task, err);
}

static void on_ssh_config(struct task *task, const struct error *err, struct span block)
{
    static const char *const start[] = { "ssh", "-F", "/dev/null", "-T", "-oBatchMode=yes" };
    cleanup_words struct words argv = { 0 };
    struct error failure = err ? *err : (struct error){ 0 };
    for_each_row (word, start)
        words_add(&argv, *word);
    if (err || read_host_block(block, &argv, &failure) < 0) {
        failure.code = failure.code == ENODEV ? EREMOTEIO : failure.code; /* only get is believed */
        task_end(task, &failure);
        return;
    }
    struct stream *shell = child_stream(&(struct child_spec){
        .argv = argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", "SHELL=/bin/sh", NULL },
        .credentials = openshell_credentials,
        .dir = "/",
        .explain = explain,
    });
    shell->flight_limit = FLIGHT_LIMIT;
    const char *usual_dir = options_text(provider_defaults(task->provider), "guest-dir", "");
    const struct bootstrap_spec spec = {
        .dir = options_text(sandbox_options(task->sandbox), "guest-dir", usual_dir),
        .script = PLACE_SH,
    };
    task_bootstrap(task, shell, &spec, on_greeted);
}

static void start_ssh(struct task *task)
{
    openshell_ask(task, ARGS("sandbox", "ssh-config", sandbox_native_name(task->sandbox)),
                  on_ssh_config);
}

static void on_found(struct task *task, const struct error *err, json_t *record)
{
    const char *phase = dig_text(record, "phase");
    if (err)
        task_end(task, err);
    else if (!streq(phase, "Ready"))
        task_fail(task, streq(phase, "Stopped") ? EHOSTDOWN : EHOSTUNREACH, "its phase is %.40s",
                  phase);
}

/* ssh goes by the name alone, and a namesake must not be given this sandbox's runs. */
static void need_ready(struct task *task)
{
    openshell_get(task, on_found);
}

JOB(openshell_connect, need_ready, start_ssh)
