#include "common/transfer/spare.h"

static struct buf spares[64];
static size_t spare_count;

struct buf spare_take(void)
{
    return spare_count ? spares[--spare_count] : (struct buf){ 0 };
}

void spare_return(struct buf *buf)
{
    buf_clear(buf);
    if (buf->memory && buf->capacity <= 64 * KIB && spare_count < ARRAY_LEN(spares))
        spares[spare_count++] = *buf;
    else
        buf_free(buf);
}
