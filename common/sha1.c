#include "common/sha1.h"

#include "common/base64.h"

#include <endian.h>

enum {
    BLOCK = 64,
    WORDS = 5,
    ROUNDS = 80
};

static uint32_t rotate(uint32_t word, int by)
{
    return word << by | word >> (32 - by);
}

static uint32_t mix(int round, uint32_t b, uint32_t c, uint32_t d)
{
    if (round < 20)
        return ((b & c) | (~b & d)) + 0x5a827999;
    if (round >= 40 && round < 60)
        return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    return (b ^ c ^ d) + (round < 40 ? 0x6ed9eba1 : 0xca62c1d6);
}

static void absorb(uint32_t state[WORDS], const char *block)
{
    uint32_t w[ROUNDS], v[WORDS];
    memcpy(w, block, BLOCK);
    memcpy(v, state, sizeof v);
    for (int i = 0; i < ROUNDS; i++) {
        w[i] = i < 16 ? be32toh(w[i]) : rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
        uint32_t next = rotate(v[0], 5) + mix(i, v[1], v[2], v[3]) + v[4] + w[i];
        v[1] = rotate(v[1], 30);
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[0] = next;
    }
    for (int i = 0; i < WORDS; i++)
        state[i] += v[i];
}

void websocket_accept(struct buf *out, struct span key)
{
    cleanup_buf struct buf text = { 0 };
    buf_add_span(&text, key);
    buf_puts(&text, "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    uint64_t bits = htobe64(8 * (uint64_t)text.len);
    buf_putc(&text, '\x80');
    while ((text.len + sizeof bits) % BLOCK)
        buf_putc(&text, 0);
    buf_add(&text, &bits, sizeof bits);

    uint32_t state[WORDS] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0 };
    for (size_t at = 0; at < text.len; at += BLOCK)
        absorb(state, text.data + at);
    for (int i = 0; i < WORDS; i++)
        state[i] = htobe32(state[i]);
    base64_encode(out, (struct span){ (const char *)state, sizeof state });
}
