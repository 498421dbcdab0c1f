/* Ubuntu, from 24.04, gives user namespaces only to programs whose AppArmor profile asks for them.
 */
#include "providers/drivers/local/jail.h"

#include <ctype.h>

bool apparmor_restricts_namespaces(void)
{
    cleanup_buf struct buf setting = { 0 };
    read_file(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", KIB, &setting);
    return streq(buf_string(&setting), "1\n");
}

/* Bubblewrap inherits the daemon's profile, so no other program gains anything from it. */
int apparmor_explain(struct error *err)
{
    cleanup_free char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return -1;
    cleanup_buf struct buf profile = { 0 };
    cleanup_buf struct buf file = { 0 };
    buf_puts(&profile, "abi <abi/4.0>, profile \"");
    buf_puts(&file, "/etc/apparmor.d/");
    for (const char *at = program; *at; at++) {
        if (strchr("\"\\*?[]{}^@", *at))
            buf_putc(&profile, '\\');
        buf_putc(&profile, *at);
        if (at > program) /* Profiles are named after their program's path, with dots in it. */
            buf_putc(&file, isalnum((unsigned char)*at) || *at == '-' ? *at : '.');
    }
    buf_puts(&profile, "\" flags=(unconfined) { userns, }");
    cleanup_buf struct buf quoted = { 0 };
    buf_quote(&quoted, buf_string(&profile));
    return error_set(err, EOPNOTSUPP,
                     "AppArmor forbids user namespaces. Run this, and then mount again: "
                     "echo %s | sudo tee %s | sudo apparmor_parser -r",
                     buf_string(&quoted), buf_string(&file));
}
