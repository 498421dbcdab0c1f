/* The helper that is put into sandboxes. */
#include "common/file.h"
#include "common/hash.h"
#include "common/protocol.h"
#include "providers/driver.h"

#include <inttypes.h>

extern const char embedded_guest[], embedded_guest_machine[];
extern const uint64_t embedded_guest_size;

/* SBXFS_GUEST names another build of the helper, such as the one with sanitizers. */
static int load(struct guest_image *image, struct error *err)
{
    static struct buf other;
    const char *path = getenv("SBXFS_GUEST");
    image->bytes = (struct span){ embedded_guest, embedded_guest_size };
    if (path && *path) {
        buf_clear(&other);
        if (read_file(AT_FDCWD, path, 64 * MIB, &other) < 0)
            return error_errno(err, "cannot read SBXFS_GUEST, %s", path);
        image->bytes = buf_span(&other);
    }
    uint64_t hash = XXH3_64bits(image->bytes.data, image->bytes.len);
    image->file_name = xasprintf(GUEST_PREFIX "guest-%016" PRIx64, hash);
    return 0;
}

const struct guest_image *guest_image(const char *machine, struct error *err)
{
    static struct guest_image image;
    const char *kernel_name = streq(machine, "amd64")   ? "x86_64"
                              : streq(machine, "arm64") ? "aarch64"
                                                        : machine;
    if (!streq(kernel_name, embedded_guest_machine)) {
        error_format(err, EOPNOTSUPP,
                     "the sandbox is %.40s, and this sbxfs has a helper only for %s", machine,
                     embedded_guest_machine);
        return NULL;
    }
    return image.file_name || load(&image, err) == 0 ? &image : NULL;
}
