#include "regions.h"

static Word priority(const Region *r) { return mix(mix(1, r->serial), 1); }

static bool lies_after(const Region *r, const Region *other) {
    return r->start != other->start ? r->start > other->start : r->serial > other->serial;
}

static Region *measured(Region *r) {
    r->furthest = r->end;
    for (int side = 0; side < 2; side++)
        if (r->below[side] && r->below[side]->furthest > r->furthest) r->furthest = r->below[side]->furthest;
    return r;
}

static Region *tree_with(Region *root, Region *r) {
    if (!root) return measured(r);
    int side = lies_after(r, root);
    Region *child = root->below[side] = tree_with(root->below[side], r);
    if (priority(child) <= priority(root)) return measured(root);
    root->below[side] = child->below[!side];
    child->below[!side] = measured(root);
    return measured(child);
}

static Region *joined_trees(Region *low, Region *high) {
    if (!low || !high) return low ?: high;
    if (priority(low) > priority(high)) {
        low->below[1] = joined_trees(low->below[1], high);
        return measured(low);
    }
    high->below[0] = joined_trees(low, high->below[0]);
    return measured(high);
}

static Region *tree_without(Region *root, Region *r) {
    if (root == r) return joined_trees(r->below[0], r->below[1]);
    int side = lies_after(r, root);
    root->below[side] = tree_without(root->below[side], r);
    return measured(root);
}

static Region *next_in_tree(Region *root, Word start, Word end, const Region *last) {
    if (!root || root->furthest <= start) return NULL;
    if (!last || lies_after(root, last)) {
        Region *found = next_in_tree(root->below[0], start, end, last);
        if (found || root->start >= end) return found;
        if (root->end > start) return root;
    }
    return next_in_tree(root->below[1], start, end, last);
}

void *next_overlap(Regions *set, Word start, Word end, const void *last) {
    return next_in_tree(set->root, start, end, last);
}

static Region **bucket_of(Regions *set, Word number) { return &set->buckets[mix(0, number) % NUMBER_BUCKETS]; }

void *add_region_at(Regions *set, const void *structure, size_t size, Word start) {
    Region *r = copy_of(structure, size), **bucket = bucket_of(set, r->number);
    r->start = start + r->extent.offset, r->end = start + reach(r->extent), r->serial = ++set->serials;
    r->same_bucket = *bucket, *bucket = r;
    r->older = set->newest;
    *(r->older ? &r->older->newer : &set->oldest) = r;
    set->root = tree_with(set->root, r);
    set->count++;
    return set->newest = r;
}

void *take_region(Regions *set, void *member) {
    Region *r = member, **link = bucket_of(set, r->number);
    while (*link != r) link = &(*link)->same_bucket;
    *link = r->same_bucket;
    *(r->newer ? &r->newer->older : &set->newest) = r->older;
    *(r->older ? &r->older->newer : &set->oldest) = r->newer;
    set->root = tree_without(set->root, r);
    set->count--;
    return r;
}

void empty_region(Regions *set, void *member) {
    Region *r = member;
    set->root = tree_without(set->root, r);
    r->extent = span(0), r->start = r->end = 0, r->below[0] = r->below[1] = NULL;
    set->root = tree_with(set->root, r);
}

void *numbered(Regions *set, Word number) {
    Region *r = *bucket_of(set, number);
    while (r && r->number != number) r = r->same_bucket;
    return r;
}
