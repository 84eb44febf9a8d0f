Frees, between the steps of a plan, the parts of the arena that nothing leads to.

//: hyb::drop_spares hyb::keep_alive hyb::sweep [device context]
//: needs: hyb::context hyb::allocate hyb::peek atomicOr
namespace hyb {
// What has been used of the arena is cut into equal parts, with one mark for each.
struct arena_parts {
    unsigned long long used, bytes;
};

static inline __device__ arena_parts parts_of(context& ctx) {
    const unsigned long long total = space_of(ctx).total, top = ctx.workspace->arena_used;
    const unsigned long long used = top < total ? top : total;
    return {used, (used / (8 * sizeof turn_taking::marks) / 16 + 1) * 16};
}

// No mark is made for them, so they may be freed.
static inline __device__ void drop_spares(context& ctx, int worker, int workers) {
    for (unsigned at = worker; at < ctx.free_lists; at += workers) ((chunk**)(ctx.workspace + 1))[at] = nullptr;
}

static inline __device__ void keep_alive(context& ctx, const void* memory, long long bytes) {
    const arena_space space = space_of(ctx);
    const arena_parts parts = parts_of(ctx);
    const unsigned long long start = space.offset_of(memory);
    if (start >= parts.used || space.at(start) != memory) return;
    // Even an empty array has an address of its own.
    const unsigned long long size = bytes > 0 ? bytes : 1, end = size < parts.used - start ? start + size : parts.used;
    for (unsigned part = start / parts.bytes, last = (end - 1) / parts.bytes; part <= last; part++) {
        unsigned* word = &turns_in(ctx.workspace)->marks[part / 32];
        if (!(peek(word) >> part % 32 & 1)) atomicOr(word, 1u << part % 32);
    }
}

// Lowers the arena's top to the last marked part, and makes the longest run of unmarked ones below it the hole.
static inline __device__ void sweep(context& ctx) {
    turn_taking* t = turns_in(ctx.workspace);
    const arena_parts parts = parts_of(ctx);
    unsigned next = 0, hole = 0, hole_end = 0;
    for (unsigned word = 0; word < sizeof t->marks / sizeof(unsigned); word++) {
        const unsigned marks = t->marks[word];
        t->marks[word] = 0;
        if (marks == ~0u && next == 32 * word) next += 32;
        for (unsigned part = next > 32 * word ? next : 32 * word; part < 32 * word + 32 && marks >> part % 32; part++) {
            if (!(marks >> part % 32 & 1)) continue;
            if (part - next > hole_end - hole) hole = next, hole_end = part;
            next = part + 1;
        }
    }
    t->hole = hole * parts.bytes, t->hole_end = hole_end * parts.bytes;
    t->kept = ctx.workspace->arena_used = next * parts.bytes < parts.used ? next * parts.bytes : parts.used;
    t->lent = t->lent_at_most = 0;
}
}
