#include "common/utf8.h"

size_t utf8_printable(struct span text)
{
    /* The least printable code point of each length: anything lower is overlong or a control. */
    static const uint32_t least[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
    const unsigned char *bytes = (const unsigned char *)text.data;

    if (text.len == 0)
        return 0;
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || text.len < len)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[len] && point <= 0x10ffff && !surrogate ? len : 0;
}
