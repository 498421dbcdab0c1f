#include "common/base64.h"

#include <ctype.h>

#define FIRST_62 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static void encode(struct buf *out, struct span bytes, const char *alphabet)
{
    const unsigned char *in = (const unsigned char *)bytes.data;
    for (size_t at = 0; at < bytes.len; at += 3) {
        size_t count = MIN(bytes.len - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < count ? in[at + i] : 0);
        char digits[4] = "====";
        for (size_t i = 0; i <= count; i++)
            digits[i] = alphabet[group >> (18 - 6 * i) & 63];
        buf_add(out, digits, sizeof digits);
    }
}

void base64_encode(struct buf *out, struct span bytes)
{
    encode(out, bytes, FIRST_62 "+/");
}

void base64url_encode(struct buf *out, struct span bytes)
{
    encode(out, bytes, FIRST_62 "-_");
}

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(struct buf *out, struct span text)
{
    uint32_t held = 0;
    int bits = 0;
    bool is_padded = false;
    for (const char *at = text.data; at < text.data + text.len; at++) {
        int value = digit_value(*at);
        is_padded |= *at == '=';
        if (*at == '=' || isspace((unsigned char)*at))
            continue;
        if (value < 0 || is_padded)
            return false;
        held = held << 6 | (uint32_t)value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buf_putc(out, (char)(held >> bits));
        }
    }
    return bits != 6;
}
