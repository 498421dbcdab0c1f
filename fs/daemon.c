/* From the options to the mount, around the loop, and out again. */
#include "fs/daemon.h"

#include "common/log.h"
#include "fs/polling.h"
#include "fs/tree.h"
#include "fs/workspace/workspace.h"
#include "journal/state.h"
#include "providers/gateway/gateway.h"
#include "providers/manage/config.h"
#include "providers/manage/drivers.h"
#include "providers/manage/parts.h"
#include "providers/manage/prune.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/trash.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

enum {
    FIRST_LOOK_MS = 2000, /* the mount waits no longer for a slow provider */
    REQUESTS_PER_TURN = 32,
    PRUNE_EVERY_MS = 3600000,
    LAST_TURNS = 16,
};

static const struct option_def mount_options[] = {
    { "timeout", OPTION_DURATION, OPTION_POSITIVE },
    { "destroy-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { "retention", OPTION_DURATION },
    { "cache", OPTION_SIZE },
    { "sync", OPTION_CHOICE, 0, "close|lazy" },
    { "symlinks", OPTION_CHOICE, 0, "contained|raw" },
    { "journal", OPTION_CHOICE, 0, "link|inline" },
    { "allow-other", OPTION_FLAG },
    { "log", OPTION_CHOICE, 0, LOG_LEVELS },
    { "debug", OPTION_FLAG },
    { 0 },
};

static struct {
    const struct daemon_args *args;
    bool is_connected, has_looked, is_ready, is_ending;
    struct watch requests;
    struct fuse_buf request;
    struct timer first_look, pruning;
    uv_signal_t signals[3];
    struct error outcome;
} self;

static int read_options(const char *text, struct error *err)
{
    cleanup_options struct options options = { 0 };
    cleanup_free char *copy = xstrdup(text ? text : "");
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        struct span trimmed = text_trim(span_of(word));
        cleanup_free char *option = xstrndup(trimmed.data, trimmed.len);
        if (*option && options_set_word(&options, TABLES(mount_options), option, err) < 0)
            return error_prefix(err, "-o");
    }
    link_timeout_ms = options_number(&options, "timeout", 15000);
    destroy_timeout_ms = options_number(&options, "destroy-timeout", 60000);
    log_level = options_number(
        &options, "log", options_number(&options, "debug", false) ? LOG_REQUESTS : LOG_ERRORS);
    the_mount.options = (struct mount_options){
        .cache_bytes = options_number(&options, "cache", 128 * MIB),
        .retention_ms = options_number(&options, "retention", UINT64_C(30) * 86400000),
        .is_sync_lazy = options_number(&options, "sync", 0),
        .has_raw_symlinks = options_number(&options, "symlinks", 0),
        .is_journal_inline = options_number(&options, "journal", 0),
        .allows_others = options_number(&options, "allow-other", false),
    };
    return 0;
}

static int read_configuration(const struct daemon_args *args, struct error *err)
{
    gateway_find_secrets(args->config_file ?: args->default_config_file);
    if (args->config_file)
        return config_load(args->config_file, false, err);
    const char *usual = args->default_config_file;
    return config_load(usual && (access(usual, F_OK) == 0 || errno != ENOENT) ? usual : NULL, true,
                       err);
}

/* The daemon would wait for itself. */
static int check_state_is_outside(struct error *err)
{
    const char *rest = after_prefix(state_path(), the_mount.path);
    if (rest && (*rest == '\0' || *rest == '/'))
        return error_set(err, EINVAL,
                         "the state directory %s is inside the mount: move it with --state",
                         state_path());
    return 0;
}

static void announce_if_ready(void)
{
    if (self.is_ready || !self.is_connected || !self.has_looked || self.is_ending)
        return;
    self.is_ready = true;
    log_action("mount: sbxfs " SBXFS_VERSION " (pid %d) serves %s", getpid(), the_mount.path);
    self.args->ready(self.args->context);
}

void daemon_connected(void)
{
    self.is_connected = true;
}

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

size_t daemon_heap(void)
{
#ifdef __SANITIZE_ADDRESS__
    return __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#endif
}

static void on_first_look(struct timer *timer)
{
    self.has_looked = true;
    announce_if_ready();
}

static void on_providers_started(void *context, const struct error *err, struct span result)
{
    on_first_look(NULL);
}

static void prune_old(struct timer *timer)
{
    uint64_t retention_ms = the_mount.options.retention_ms;
    prune((struct pruning){ retention_ms, .is_routine = true }, op_then(NULL, NULL));
    timer_start(timer, MIN(MAX(retention_ms / 2, 100), PRUNE_EVERY_MS), prune_old);
}

static void on_wound_down(void *context, const struct error *err, struct span result)
{
    if (err && !self.outcome.code)
        self.outcome = *err;
    uv_stop(uv_default_loop());
}

static void begin_ending(void)
{
    if (self.is_ending)
        return;
    self.is_ending = true;
    log_action("mount: winding down");
    timer_stop(&self.pruning);
    providers_wind_down(op_then(on_wound_down, NULL));
}

static void on_signal(uv_signal_t *handle, int number)
{
    log_action("mount: got signal %d", number);
    if (self.is_ending && number != SIGHUP) /* asked twice: the next mount finishes the rest */
        uv_stop(uv_default_loop());
    begin_ending();
}

static void on_requests(struct watch *watch, int events)
{
    for (int count = 0; count < REQUESTS_PER_TURN; count++) {
        int got = fuse_session_receive_buf(the_mount.session, &self.request);
        if (got == -EAGAIN || got == -EINTR)
            break;
        if (got <= 0) {
            watch_stop(watch);
            begin_ending();
            return;
        }
        fuse_session_process_buf(the_mount.session, &self.request);
    }
    poll_briefly();
    announce_if_ready();
}

printf_like(2, 0) static void log_fuse_message(enum fuse_log_level level, const char *format,
                                               va_list args)
{
    if (level != FUSE_LOG_DEBUG || log_level >= LOG_REQUESTS)
        log_vline(format, args);
}

/* While mounting, what libfuse has to say is the error. */
printf_like(2, 0) static void keep_fuse_message(enum fuse_log_level level, const char *format,
                                                va_list args)
{
    if (level != FUSE_LOG_DEBUG)
        error_vformat(&self.outcome, EIO, format, args);
}

static int mount_tree(struct error *err)
{
    cleanup_free char *source = xasprintf("fsname=%s", state_path());
    cleanup_free char *options = NULL;
    fuse_opt_add_opt(&options, "subtype=sbxfs,nosuid,nodev,noatime");
    fuse_opt_add_opt_escaped(&options, source);
    if (the_mount.options.allows_others)
        fuse_opt_add_opt(&options, "allow_other");
    fuse_opt_add_opt(&options, "debug"); /* it cannot be turned on later, so the log filters it */
    char *argv[] = { "sbxfs", "-o", options, NULL };
    struct fuse_args args = FUSE_ARGS_INIT(3, argv);

    fuse_set_log_func(keep_fuse_message);
    the_mount.session = fuse_session_new(&args, &routed_ops, sizeof routed_ops, NULL);
    fuse_opt_free_args(&args);
    int result = the_mount.session ? fuse_session_mount(the_mount.session, the_mount.path) : -1;
    fuse_set_log_func(log_fuse_message);
    if (result != 0)
        error_format(
            err, EIO, "cannot mount on %s: %s", the_mount.path,
            self.outcome.code ? self.outcome.text
            : the_mount.options.allows_others
                ? "fusermount3 refused; allow_other needs user_allow_other in /etc/fuse.conf"
                : "fusermount3 refused; `sbxfs doctor` may say why");
    self.outcome.code = 0;
    return result != 0 ? -1 : 0;
}

static void prepare_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, 65536));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Buffers of a few MiB come and go all the time, and fresh pages for each are dear. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static void serve(void)
{
    static const int endings[ARRAY_LEN(self.signals)] = { SIGTERM, SIGINT, SIGHUP };
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        uv_signal_init(uv_default_loop(), &self.signals[i]);
        uv_signal_start(&self.signals[i], on_signal, endings[i]);
    }
    uv_update_time(uv_default_loop());
    watch_start(&self.requests, fuse_session_fd(the_mount.session), UV_READABLE, on_requests);
    timer_start(&self.first_look, FIRST_LOOK_MS, on_first_look);
    providers_start(op_then(on_providers_started, NULL));
    empty_trash_soon(); /* also starts the thread pool, while there are processes to be had */
    if (the_mount.options.retention_ms)
        timer_start(&self.pruning, MIN(the_mount.options.retention_ms, 60000), prune_old);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void shut_down(void)
{
    sweep_wind_down();
    workspace_wind_down();
    watch_stop(&self.requests);
    timer_stop(&self.first_look);
    providers_stop();
    for (int turn = 0; turn < LAST_TURNS; turn++) /* so that every waiter hears */
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    fuse_session_unmount(the_mount.session);
    workspace_finish();
    fuse_session_destroy(the_mount.session);
    free(self.request.mem);
}

int daemon_run(const struct daemon_args *args, struct error *err)
{
    self.args = args;
    the_mount.path = args->mountpoint;
    the_mount.uid = getuid();
    the_mount.gid = getgid();
    prepare_process();
    drivers_withhold_credentials();
    parts_register();
    part_register(&cache_part);
    if (read_options(args->options, err) < 0 || workspace_prepare(err) < 0 ||
        read_configuration(args, err) < 0 || state_open(args->state_dir, err) < 0 ||
        check_state_is_outside(err) < 0 || mount_tree(err) < 0)
        return -1;
    serve();
    shut_down();
    *err = self.outcome;
    if (!self.is_ready && !err->code)
        error_format(err, EIO, "%s was unmounted before it was ready", the_mount.path);
    return err->code ? -1 : 0;
}
