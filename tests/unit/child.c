#include "providers/io/child.h"

#include "common/file.h"
#include "providers/io/loop.h"

#include <criterion/criterion.h>
#include <sys/wait.h>

static void ignore_sigpipe(void)
{
    signal(SIGPIPE, SIG_IGN);
}

TestSuite(child, .init = ignore_sigpipe, .timeout = 60);

#define SH(script) .argv = ((char *[]){ "sh", "-c", script, NULL })

static struct {
    struct error error;
    int status;
    struct buf output;
} got;

static void keep(void *context, const struct child_result *result)
{
    got.error = result->error;
    got.status = result->status;
    buf_add_span(&got.output, result->output);
}

static void run(struct child_spec spec)
{
    child_run(&spec, keep, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void turn_briefly(void)
{
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    usleep(1000);
}

static void wait_until_dead(pid_t pid)
{
    cr_assert_gt(pid, 1);
    cleanup_free char *path = xasprintf("/proc/%d/stat", pid);
    for (;; turn_briefly()) {
        cleanup_buf struct buf stat = { 0 };
        if (read_file(AT_FDCWD, path, MIB, &stat) < 0 || strstr(buf_string(&stat), ") Z"))
            return;
    }
}

static void wait_until_all_are_reaped(void)
{
    while (waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0)
        turn_briefly();
}

Test(child, passes_more_than_a_pipe_holds_both_ways)
{
    cleanup_buf struct buf input = { 0 };
    while (input.len < 900 * KIB)
        buf_putc(&input, (char)(input.len % 251));
    run((struct child_spec){ SH("cat; head -c 200000 /dev/zero >&2"), .input = buf_span(&input) });
    cr_assert_eq(got.error.code, 0, "%s", got.error.text);
    cr_assert_eq(got.output.len, input.len);
    cr_assert_arr_eq(got.output.data, input.data, input.len);
}

Test(child, reports_the_status_and_last_words)
{
    run((struct child_spec){ SH("seq 5000 >&2; echo \"$WHY in $PWD\" >&2; exit 3"),
                             .env = (char *[]){ "WHY=broken", NULL }, .dir = "/usr" });
    cr_assert_eq(got.status, 3);
    cr_assert_eq(got.error.code, EREMOTEIO);
    cr_assert(after_prefix(got.error.text, "sh exited with status 3: "));
    cr_assert(strstr(got.error.text, "5000 broken in /usr"), "%s", got.error.text);
}

Test(child, does_not_inherit_an_ignored_signal)
{
    run((struct child_spec){ SH("kill -PIPE $$") });
    cr_assert_eq(got.status, 128 + SIGPIPE);
}

Test(child, names_a_missing_program)
{
    run((struct child_spec){ .argv = (char *[]){ "/no/such/program", NULL } });
    cr_assert_eq(got.error.code, ENOEXEC);
    cr_assert_str_eq(got.error.text, "cannot run program: No such file or directory");
}

Test(child, has_no_descriptor_of_ours_and_its_own_session)
{
    cr_assert_eq(dup2(STDERR_FILENO, 77), 77);
    run((struct child_spec){
        SH("[ ! -e /proc/$$/fd/77 ] && [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ]") });
    cr_assert_eq(got.status, 0);
}

Test(child, ends_without_waiting_for_what_it_left)
{
    run((struct child_spec){ SH("sleep 100 & echo $!") });
    cr_assert_eq(got.status, 0);
    cr_assert_eq(kill((pid_t)strtol(buf_string(&got.output), NULL, 10), SIGKILL), 0);
}

Test(child, is_killed_past_its_deadline)
{
    run((struct child_spec){ SH("trap '' TERM; sleep 100"), .timeout_ms = 50 });
    cr_assert_eq(got.error.code, ETIMEDOUT);
    cr_assert_eq(got.status, -1);
    wait_until_all_are_reaped();
}

Test(child, is_killed_past_its_output_limit_with_other_process_groups)
{
    run((struct child_spec){ SH("timeout 100 sh -c 'echo $$; seq 9999; exec sleep 100'; :"),
                             .output_limit = KIB });
    cr_assert_eq(got.error.code, EFBIG);
    wait_until_dead((pid_t)strtol(buf_string(&got.output), NULL, 10));
    wait_until_all_are_reaped();
}

Test(child, is_silent_once_cancelled)
{
    got.status = 99;
    child_cancel(child_run(&(struct child_spec){ SH("sleep 100") }, keep, NULL));
    wait_until_all_are_reaped();
    cr_assert_eq(got.status, 99);
}

static void on_data(struct stream *stream, struct span bytes)
{
    buf_add_span(&got.output, bytes);
}

static void on_end(struct stream *stream, const struct error *why)
{
    got.error = *why;
    stream->close(stream);
}

Test(child, as_a_stream_ends_with_its_status_and_last_words)
{
    struct stream *stream = child_stream(
        &(struct child_spec){ SH("read a; read b; echo $a $b; exec >&-; echo bye >&2; exit 7"),
                              .input = span_of("one\n") });
    stream->on_data = on_data;
    stream->on_end = on_end;
    cr_assert_eq(stream->write(stream, span_of("two\n")), 4);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    cr_assert_str_eq(buf_string(&got.output), "one two\n");
    cr_assert_eq(got.error.code, EHOSTUNREACH);
    cr_assert_str_eq(got.error.text, "sh exited with status 7: bye");
}
