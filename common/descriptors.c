#include "common/descriptors.h"

#define CONTROL_SIZE CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))

ssize_t send_with_descriptors(int socket, struct span bytes, const int *fds, size_t count)
{
    _Alignas(struct cmsghdr) char control[CONTROL_SIZE] = { 0 };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ (void *)bytes.data, bytes.len },
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(count * sizeof *fds),
    };
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(count * sizeof *fds);
    memcpy(CMSG_DATA(rights), fds, count * sizeof *fds);
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t receive_with_descriptors(int socket, void *bytes, size_t len, int fds[DESCRIPTORS_MAX])
{
    _Alignas(struct cmsghdr) char control[CONTROL_SIZE];
    struct msghdr message = {
        .msg_iov = &(struct iovec){ bytes, len },
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    for (size_t i = 0; i < DESCRIPTORS_MAX; i++)
        fds[i] = -1;
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return got;
}
