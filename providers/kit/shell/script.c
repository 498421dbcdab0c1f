#include "providers/kit/shell/script.h"

#include "providers/kit/guest_image.h"
#include "providers/kit/shell/bootstrap-sh.h"

static uint32_t crc_add(uint32_t crc, uint8_t byte)
{
    crc ^= (uint32_t)byte << 24;
    for (int bit = 0; bit < 8; bit++)
        crc = (crc << 1) ^ (crc >> 31 ? 0x04c11db7 : 0);
    return crc;
}

/* As cksum(1) has it, the one checksum that POSIX promises. */
static uint32_t checksum(const struct guest_image *image)
{
    /* This machine's helper, which is always the first guess, and the latest other. */
    static struct {
        const struct guest_image *image;
        uint32_t crc;
    } known[2];
    size_t slot = known[0].image && known[0].image != image;
    if (known[slot].image != image) {
        uint32_t crc = 0;
        for (size_t i = 0; i < image->bytes.len; i++)
            crc = crc_add(crc, (uint8_t)image->bytes.data[i]);
        for (size_t len = image->bytes.len; len; len >>= 8)
            crc = crc_add(crc, (uint8_t)len);
        known[slot].image = image;
        known[slot].crc = crc;
    }
    return ~known[slot].crc;
}

void script_name_image(struct buf *out, const struct guest_image *image)
{
    buf_printf(out, "%s %zu %u\n", image->file_name, image->bytes.len, checksum(image));
}

static void add_variable(struct buf *script, const char *name, const char *value)
{
    buf_printf(script, "%s=", name);
    buf_quote(script, value);
    buf_putc(script, '\n');
}

/* Without indentation, since a tab would ask an interactive shell to complete a word. */
static void add_code(struct buf *script, const char *code)
{
    struct span rest = span_of(code), line;
    while (text_next_line(&rest, &line)) {
        line = text_trim(line);
        if (line.len && line.data[0] != '#')
            buf_printf(script, "%.*s\n", (int)line.len, line.data);
    }
}

/*
 * As an argument, and not on standard input: after an error an interactive shell would go back to
 * its prompt, and take the helper's bytes for commands.
 */
void script_write(struct buf *out, const struct bootstrap_spec *spec, const char *mark,
                  const char *machine, const struct guest_image *image)
{
    cleanup_buf struct buf script = { 0 };
    buf_printf(&script, "mark=%s image=%s size=%zu sum=%u\n", mark, image->file_name,
               image->bytes.len, checksum(image));
    add_variable(&script, "machine", machine);
    add_variable(&script, "dir", spec->dir ? spec->dir : "");
    for (const char *const *pair = spec->variables; pair && *pair; pair += 2)
        add_variable(&script, pair[0], pair[1]);
    add_code(&script, BOOTSTRAP_SH);
    add_code(&script, spec->script ? spec->script : "install_helper; relay");
    buf_puts(out, "exec /bin/sh -c ");
    buf_quote(out, buf_string(&script));
    buf_putc(out, '\n');
}
