#include "providers/gateway/secret.h"

#include "common/file.h"
#include "common/text.h"

#include <ctype.h>

enum {
    VALUE_MAX = 16 * KIB
};

int secret_check_name(const char *name, struct error *err)
{
    bool is_fit = *name && !isdigit((unsigned char)*name) && strlen(name) <= NAME_LIMIT;
    for (const char *at = name; *at; at++)
        is_fit &= isalnum((unsigned char)*at) || *at == '_';
    static const char *const needed[] = { "PATH", "HOME", "SHELL", "SSL_CERT_FILE" };
    if (word_index(name, needed, ARRAY_LEN(needed)) >= 0)
        return error_set(err, EINVAL, "a secret cannot take the place of the variable %s", name);
    if (is_fit)
        return 0;
    return error_set(err, EINVAL,
                     "a secret is named as a variable is, with up to %d letters, digits and '_'",
                     NAME_LIMIT);
}

static int read_value(const char *dir, const char *name, struct buf *text, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    /* Opening a FIFO must not wait for a writer. */
    cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, EINVAL,
                         "the secret %s has no value: export it to the sbxfs command or client, "
                         "put it in %s, or give secret-value.%s",
                         name, path, name);
    if (fd < 0 || read_all(fd, 4 * VALUE_MAX, text) < 0)
        return error_errno(err, "cannot read %s", path);
    return text_from_editor(text, err);
}

int secret_read(const char *dir, const char *name, const char *given, struct buf *out,
                struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (!given && read_value(dir, name, &text, err) < 0)
        return -1;
    struct span value = text_trim(given ? span_of(given) : buf_span(&text));
    bool is_fit = value.len && value.len <= VALUE_MAX;
    for (size_t i = 0; i < value.len; i++)
        is_fit &= !iscntrl((unsigned char)value.data[i]);
    if (!is_fit)
        return error_set(err, EINVAL,
                         "the value of the secret %s must be one line of 1 to %d bytes", name,
                         VALUE_MAX);
    buf_add_span(out, value);
    return 0;
}
