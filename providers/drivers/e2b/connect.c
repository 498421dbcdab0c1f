/* A stream to the helper: a shell that envd starts, which puts the helper there if need be. */
#include "providers/drivers/e2b/e2b.h"

#include "providers/io/environment.h"
#include "providers/kit/shell/bootstrap.h"

static TASK_VARIABLES(envd_of, struct envd, envd_free);

/* As the SDK has it. On E2B's own domains one host serves every sandbox. */
static char *envd_url(const struct task *task)
{
    const struct rest_record *record = rest_record(task);
    cleanup_free char *usual_url = e2b_usual_url();
    const char *usual =
        key_may_go_to(task->endpoint->url, usual_url) ? env_text("E2B_SANDBOX_URL", NULL) : NULL;
    const char *chosen = options_text(provider_settings(task->provider), "sandbox-url", usual);
    const char *api_domain = after_prefix(task->endpoint->url, "https://api.");
    const char *domain = dig_text_or(record->json, "domain", api_domain);
    if (chosen || !domain)
        return chosen ? xstrdup(chosen) : NULL;
    if (parse_choice(domain, "e2b.app|e2b.dev|e2b.pro|e2b-staging.dev", &(struct error){ 0 }) >= 0)
        return xasprintf("https://sandbox.%s", domain);
    return xasprintf("https://49983-%s.%s", record->id, domain);
}

/* Before 0.4, envd has no default user. */
static char *authorization(const struct task *task)
{
    bool is_old = strverscmp(dig_text(rest_record(task)->json, "envdVersion"), "0.4.0") < 0;
    const char *user = options_text(sandbox_options(task->sandbox), "user", is_old ? "user" : NULL);
    return user ? http_basic_authorization(user, "") : NULL;
}

static void locate(struct task *task)
{
    const struct rest_record *record = rest_record(task);
    *envd_of(task) =
        (struct envd){ envd_url(task), xstrdup(record->id), NULL, authorization(task) };
    set_string(&envd_of(task)->token, dig_text_or(record->json, "envdAccessToken", NULL));
    if (!envd_of(task)->url)
        task_fail(task, EINVAL, "E2B does not say where its sandboxes are: set sandbox-url");
}

/* Usually there is no such process. Any other failure will show again at the next step. */
static void on_old_relay_ended(void *task, struct http_reply *reply)
{
    task_resume(task, NULL, NULL);
}

static void drop_call(void *call)
{
    http_cancel(call);
}

/* A process outlives its stream, and is copied by a snapshot. This mount needs only one. */
static void end_old_relay(struct task *task)
{
    struct http_request request = { .json = json_pack("{s:{s:s}}", "process", "tag", mount_owner()),
                                    .keeps_connection = true };
    task_wait(
        task, drop_call,
        envd_call(task->endpoint, envd_of(task), request, "CloseStdin", on_old_relay_ended, task));
}

static void start_relay(struct task *task)
{
    struct bootstrap_spec spec = { .dir = "/var/tmp/.sbxfs" };
    task_bootstrap(task, envd_shell(task->endpoint, envd_of(task), mount_owner()), &spec,
                   task_end_with_relay);
}

JOB(e2b_connect, rest_fetch, e2b_wake, rest_need_running, locate, end_old_relay, start_relay)
