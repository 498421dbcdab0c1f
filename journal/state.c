#include "journal/state.h"

#include "common/file.h"
#include "journal/journal.h"
#include "journal/step.h"

#include <inttypes.h>
#include <stdio.h>

#define IDENTITY "state.json"

static struct {
    char *path;
    int dir;
    uint64_t client;
    char owner[17];
} state = { .dir = -1 };

/* A record lock names its holder, and is not inherited by the sandboxes that outlive us. */
static int lock(struct error *err)
{
    int fd = openat(state.dir, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock whole = { .l_type = F_WRLCK };
    if (fd >= 0 && fcntl(fd, F_SETLK, &whole) == 0)
        return 0;
    if (fd < 0 || (errno != EAGAIN && errno != EACCES))
        return error_errno(err, "cannot lock the state directory %s", state.path);
    fcntl(fd, F_GETLK, &whole);
    close(fd);
    return error_set(err, EBUSY,
                     "the state directory %s is in use by another sbxfs (pid %d): unmount that "
                     "one, or give this mount its own with --state DIR",
                     state.path, whole.l_pid);
}

static int make_identity(struct error *err)
{
    state.client = random_id();
    snprintf(state.owner, sizeof state.owner, "%016" PRIx64, state.client);
    cleanup_free char *text =
        xasprintf("{\"format\":%d,\"owner\":\"%s\"}\n", STATE_FORMAT, state.owner);
    if (replace_file(state.dir, IDENTITY, span_of(text), 0600) < 0)
        return error_errno(err, "cannot write in the state directory %s", state.path);
    return 0;
}

static int load_identity(struct error *err)
{
    cleanup_json json_t *identity = record_read(IDENTITY, err);
    if (!identity && err->code == ENOENT)
        return make_identity(err);
    if (!identity)
        return error_prefix(err, "%s/" IDENTITY, state.path);
    char *end;
    snprintf(state.owner, sizeof state.owner, "%s", dig_text(identity, "owner"));
    state.client = strtoull(state.owner, &end, 16);
    if (*end || !state.client)
        return error_set(err, EINVAL, "%s/" IDENTITY " is damaged: remove it", state.path);
    return 0;
}

int state_open(const char *path, struct error *err)
{
    if (make_dirs(AT_FDCWD, path, 0700) < 0 || !(state.path = realpath(path, NULL)) ||
        (state.dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fchmod(state.dir, 0700) < 0)
        return error_errno(err, "cannot use %s as the state directory; choose one with --state",
                           path);
    if (lock(err) < 0 || load_identity(err) < 0 || step_recover(journal_remake, err) < 0)
        return -1;
    if (make_dirs(state.dir, "journal", 0700) < 0 || journal_make_file("journal", "events") < 0)
        return error_errno(err, "cannot make %s/journal", state.path);
    return 0;
}

const char *state_path(void)
{
    return state.path;
}

int state_dir(void)
{
    return state.dir;
}

const char *state_owner(void)
{
    return state.owner;
}

uint64_t state_client(void)
{
    return state.client;
}

int state_check_unmoved(struct error *err)
{
    struct stat held, named;
    if (fstat(state.dir, &held) == 0 && stat(state.path, &named) == 0 &&
        held.st_dev == named.st_dev && held.st_ino == named.st_ino)
        return 0;
    return error_set(
        err, EHOSTUNREACH,
        "the state directory is no longer at %s: move it back, or unmount and mount it where it is",
        state.path);
}

bool state_is_copy_of(const char *path)
{
    cleanup_free char *file = xasprintf("%s/" IDENTITY, path);
    cleanup_json json_t *identity = record_read(file, &(struct error){ 0 });
    struct stat ours, theirs;
    return streq(dig_text(identity, "owner"), state.owner) && fstat(state.dir, &ours) == 0 &&
           stat(path, &theirs) == 0 &&
           (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino);
}
