#include "providers/guest/checkpoints/xattrs.h"

#include "common/file.h"
#include "common/protocol.h"
#include "common/text.h"

#include <linux/limits.h>
#include <sys/xattr.h>

static char value[XATTR_SIZE_MAX];

/* "user." comes before "system.", whose ACL may take away the right to set it. */
static int compare_backwards(const void *a, const void *b)
{
    return strcmp(*(char *const *)b, *(char *const *)a);
}

static int list_names(int fd, struct words *names)
{
    /* Most files have none, and the kernel allocates as much as it is offered. */
    ssize_t len = flistxattr(fd, NULL, 0);
    if (len > 0)
        len = flistxattr(fd, value, sizeof value);
    if (len <= 0)
        return len == 0 || errno == ENOTSUP ? 0 : -1;
    struct span list = { value, (size_t)len };
    for (const char *name; (name = list_next(&list));)
        words_add(names, name);
    if (names->count > 1)
        qsort(names->word, names->count, sizeof *names->word, compare_backwards);
    return 0;
}

/* An open descriptor is not enough: the mode is checked again. */
static ssize_t read_value(int fd, const char *name)
{
    struct stat st;
    ssize_t len = fgetxattr(fd, name, value, sizeof value);
    if (len >= 0 || errno != EACCES || fstat(fd, &st) < 0 || fchmod(fd, st.st_mode | S_IRUSR) < 0)
        return len;
    len = fgetxattr(fd, name, value, sizeof value);
    return fchmod(fd, st.st_mode) < 0 ? -1 : len;
}

int xattrs_read(int fd, struct buf *out)
{
    cleanup_words struct words names = { 0 };
    if (list_names(fd, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        ssize_t len = read_value(fd, names.word[i]);
        if (len < 0 && errno != ENODATA)
            return -1;
        if (len >= 0) {
            put_string(out, names.word[i]);
            put_bytes(out, (struct span){ value, (size_t)len });
        }
    }
    return 0;
}

static bool is_forgiven(const char *name)
{
    bool is_refusal = errno == EPERM || errno == EACCES || errno == ENOTSUP || errno == EINVAL;
    return is_refusal && !after_prefix(name, "user.");
}

int xattrs_write(int fd, struct span xattrs)
{
    cleanup_buf struct buf present = { 0 };
    if (xattrs_read(fd, &present) < 0)
        return -1;
    if (present.len == xattrs.len && memcmp(buf_span(&present).data, xattrs.data, xattrs.len) == 0)
        return 0;
    for (struct reader in = { buf_span(&present) }; in.rest.len && !in.bad; get_bytes(&in)) {
        const char *name = get_string(&in);
        if (fremovexattr(fd, name) < 0 && !is_forgiven(name))
            return -1;
    }
    for (struct reader in = { xattrs }; in.rest.len && !in.bad;) {
        const char *name = get_string(&in);
        struct span bytes = get_bytes(&in);
        if (fsetxattr(fd, name, bytes.data, bytes.len, 0) < 0 && !is_forgiven(name))
            return -1;
    }
    return 0;
}
