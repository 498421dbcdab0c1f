/* Everything that the daemon can ask of the helper; common/protocol.h says what each does. */
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/files/files.h"
#include "providers/guest/gateway/gateway.h"
#include "providers/guest/guest.h"
#include "providers/guest/projects/projects.h"
#include "providers/guest/runs/runs.h"
#include "providers/guest/transfer/transfer.h"

static const struct service {
    const char *name;
    service_fn *serve;
    worker_fn *work;
} services[] = {
    { SERVICE_SETUP, .serve = setup_service },
    { SERVICE_VARIABLES, .serve = variables_service },
    { SERVICE_DIAL, .serve = dial_service },
    { SERVICE_GATEWAY, .serve = gateway_service },
    { SERVICE_ACCEPT, .serve = accept_service },
    { SERVICE_RESERVE, .serve = reserve_service },
    { SERVICE_START, .serve = start_service },
    { SERVICE_INDEX, .serve = index_service },
    { SERVICE_SPOOL, .serve = spool_service },
    { SERVICE_KILL, .serve = kill_service },
    { SERVICE_SIGNAL, .serve = signal_service },
    { SERVICE_RESIZE, .serve = resize_service },
    { SERVICE_INPUT, .serve = input_service },
    { SERVICE_EOF, .serve = eof_service },
    { SERVICE_REMOVE, .serve = remove_service },
    { SERVICE_USAGE, .serve = usage_service },
    { SERVICE_KILL_SHELL, .serve = kill_shell_service },
    { SERVICE_FILES, .work = files_worker },
    { SERVICE_TRANSFER, .work = transfer_worker },
    { SERVICE_CHECKPOINT, .serve = checkpoint_service },
    { SERVICE_RESTORE, .serve = restore_service },
    { SERVICE_RESTORE_PATHS, .serve = restore_service },
    { SERVICE_HOLD_RESTORES, .serve = hold_restores_service },
    { SERVICE_DROP_CHECKPOINT, .serve = drop_checkpoint_service },
    { SERVICE_WATCH_CHECKPOINTS, .serve = watch_checkpoints_service },
    { SERVICE_AWAIT_CHECKPOINTS, .serve = await_checkpoints_service },
    { SERVICE_CHANGES, .work = changes_worker },
    { SERVICE_CHECKPOINTS, .work = checkpoints_worker },
    { SERVICE_PROJECT, .work = project_worker },
    { SERVICE_COMPARE, .work = compare_worker },
    { SERVICE_READ_FILES, .work = read_files_worker },
};

bool refuse_bad_args(struct channel *channel, const struct reader *args)
{
    if (args->bad)
        channel_close(channel, ERROR(EPROTO, "the helper got malformed arguments"), NO_BYTES);
    return args->bad;
}

static int check_service(const struct service *service, struct error *err)
{
    if (!guest.workspace && service->serve != setup_service)
        return error_set(err, EREMOTEIO, "the sandbox has no workspace");
    return 0;
}

void serve_channel(struct channel *channel, const char *name, struct reader *args)
{
    struct error err;
    for_each_row (service, services) {
        if (!streq(service->name, name))
            continue;
        if (check_service(service, &err) < 0)
            channel_close(channel, &err, NO_BYTES);
        else if (service->serve)
            service->serve(channel, args);
        else
            serve_in_worker(channel, args, service->work);
        return;
    }
    error_format(&err, EOPNOTSUPP, "the running helper is too old for '%s': stop and start it",
                 name);
    channel_close(channel, &err, NO_BYTES);
}
