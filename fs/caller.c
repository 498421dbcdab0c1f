#include "fs/caller.h"

#include "common/file.h"

pid_t caller_process(fuse_req_t req)
{
    static const char label[] = "\nTgid:";
    pid_t thread = fuse_req_ctx(req)->pid;
    cleanup_free char *path = xasprintf("/proc/%d/status", thread);
    cleanup_buf struct buf status = { 0 };
    const char *line =
        read_file(AT_FDCWD, path, MIB, &status) < 0 ? NULL : strstr(buf_string(&status), label);
    return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : thread;
}
