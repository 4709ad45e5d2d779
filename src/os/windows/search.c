/* The tree of include/search.h is a treap: ordered by key, and a heap by a hash of each node's address. */
#include <search.h>

#include <stdint.h>
#include <stdlib.h>

struct node {
    const void *key; /* first, since callers read it through the node's address */
    void *below[2];  /* the smaller keys, and the larger */
};

static uint64_t priority_of(const struct node *node) {
    uint64_t hash = (uintptr_t)node * 0x9E3779B97F4A7C15U;
    return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
}

static void **link_to(const void *key, void **link, int (*compare)(const void *, const void *)) {
    int order;
    for (struct node *node; (node = *link) && (order = compare(key, node->key)) != 0;)
        link = &node->below[order > 0];
    return link;
}

void *fy_tfind(const void *key, void *const *root, int (*compare)(const void *, const void *)) {
    return *link_to(key, (void **)root, compare);
}

void *fy_tsearch(const void *key, void **root, int (*compare)(const void *, const void *)) {
    struct node *added = fy_tfind(key, root, compare);
    if (added || !(added = malloc(sizeof *added)))
        return added;
    added->key = key;
    void **link = root;
    struct node *node;
    while ((node = *link) && priority_of(node) > priority_of(added))
        link = &node->below[compare(key, node->key) > 0];
    *link = added;

    /* The subtree whose place it took is split between its two sides. */
    void **ends[2] = {&added->below[0], &added->below[1]};
    while (node) {
        int side = compare(key, node->key) < 0;
        *ends[side] = node;
        ends[side] = &node->below[!side];
        node = node->below[!side];
    }
    *ends[0] = *ends[1] = NULL;
    return added;
}

void *fy_tdelete(const void *key, void **root, int (*compare)(const void *, const void *)) {
    void **link = link_to(key, root, compare);
    struct node *removed = *link;
    if (!removed)
        return NULL;
    /* Its two sides are merged into its place. */
    struct node *sides[2] = {removed->below[0], removed->below[1]};
    while (sides[0] && sides[1]) {
        int side = priority_of(sides[1]) > priority_of(sides[0]);
        *link = sides[side];
        link = &sides[side]->below[!side];
        sides[side] = *link;
    }
    *link = sides[0] ? sides[0] : sides[1];
    free(removed);
    return root;
}
