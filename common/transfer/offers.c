#include "common/transfer/offers.h"

size_t count_offers(const struct buf *offers)
{
    return offers->len / sizeof(struct offer);
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

bool is_among(const struct buf *offers, uint64_t key)
{
    return offers->len && bsearch(&(struct offer){ key }, offers->data, count_offers(offers),
                                  sizeof(struct offer), compare_offers);
}

uint64_t choose_offers(const struct buf *all, struct span bits, struct buf *chosen)
{
    const struct offer *offers = (void *)all->data;
    uint64_t bytes = 0;
    buf_clear(chosen);
    for (size_t i = 0; i < count_offers(all); i++) {
        if (isset(bits.data, i)) {
            buf_add(chosen, &offers[i], sizeof *offers);
            bytes += offers[i].bytes;
        }
    }
    if (chosen->len)
        qsort(chosen->data, count_offers(chosen), sizeof *offers, compare_offers);
    return bytes;
}
