#include "providers/kit/guest_image.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/protocol.h"

#include <inttypes.h>
#include <strings.h>

/* This machine's comes first, and an empty row last. */
extern const struct embedded {
    const char *machine;
    struct span bytes;
} embedded_helpers[];

enum {
    HELPERS_MAX = 4
};

/* Go's names, which engines and clouds use, and the kernel's. */
static const char *kernel_name(const char *machine)
{
    static const char *const names[][2] = { { "amd64", "x86_64" }, { "arm64", "aarch64" } };
    for_each_row (pair, names)
        if (strcasecmp(machine, (*pair)[0]) == 0 || strcasecmp(machine, (*pair)[1]) == 0)
            return (*pair)[1];
    return machine;
}

/* SBXFS_GUEST names another build of this machine's helper, such as the one with sanitizers. */
static int load(struct guest_image *image, const struct embedded *helper, struct error *err)
{
    static struct buf other;
    const char *path = getenv("SBXFS_GUEST");
    image->bytes = helper->bytes;
    if (helper == embedded_helpers && path && *path) {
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
    static struct guest_image images[HELPERS_MAX];
    cleanup_buf struct buf known = { 0 };
    for (size_t i = 0; i < HELPERS_MAX && embedded_helpers[i].machine; i++) {
        const struct embedded *helper = &embedded_helpers[i];
        if (streq(helper->machine, kernel_name(machine)))
            return images[i].file_name || load(&images[i], helper, err) == 0 ? &images[i] : NULL;
        buf_printf(&known, "%s%s", i ? " and " : "", helper->machine);
    }
    error_format(err, EOPNOTSUPP,
                 "the sandbox's architecture is '%.40s', and this build of sbxfs has a helper only "
                 "for Linux on %s",
                 machine, buf_string(&known));
    return NULL;
}
