Frees what a loop has allocated, but for what it hands to its next turn.

//: hyb::condemn hyb::is_condemned hyb::reprieve hyb::recycle [device context]
//: needs: hyb::context hyb::mark
namespace hyb {
// Sets aside the chunks taken since a mark, so that what is still in use can be copied out of them. Gives null until
// they have doubled since the last time, which bounds the copying by the allocating.
static inline __device__ void* condemn(context& ctx, void* mark) {
    if (mark != ctx.watched_mark) ctx.watched_mark = mark, ctx.surviving_bytes = 0;
    else if (ctx.used == ctx.last_looked_at) return nullptr;
    chunk *first = ctx.last_looked_at = ctx.used, *last = nullptr, *c = first;
    long long bytes = 0;
    for (; c && !holds_mark(c, mark); c = c->next) last = c, bytes += c->end - (char*)c;
    if (!last || last == first || bytes < 2 * ctx.surviving_bytes) return nullptr;
    last->next = nullptr;
    ctx.used = c;
    // The rest of the mark's own chunk is condemned too, so no copy may go there.
    ctx.cursor = c ? c->end : nullptr;
    return first;
}

static inline __device__ chunk* chunk_with(void* chunks, void* memory) {
    chunk* c = (chunk*)chunks;
    while (c && !((size_t)memory > (size_t)c && (size_t)memory < (size_t)c->end - (size_t)c->end % 2)) c = c->next;
    return c;
}

static inline __device__ bool is_condemned(context& ctx, void* chunks, void* mark, void* memory) {
    if (chunk_with(chunks, memory)) return true;
    for (chunk* c = ctx.used; c; c = c->next)
        if (holds_mark(c, mark)) return (size_t)memory >= (size_t)mark && (size_t)memory < (size_t)c->end;
    return false;
}

// Lets a large array stay where it is, if it fills half of its chunk. That chunk's end is odd until `recycle`.
static inline __device__ bool reprieve(context&, void* chunks, void* memory, long long bytes) {
    chunk* c = bytes >= 4096 ? chunk_with(chunks, memory) : nullptr;
    if (!c || (c->end - (char*)c) / 2 > bytes + (long long)sizeof(chunk)) return false;
    c->end = (char*)((size_t)c->end | 1);
    return true;
}

static inline __device__ void recycle(context& ctx, void* chunks, void* mark) {
    for (chunk *c = (chunk*)chunks, *next; c; c = next) {
        next = c->next;
        if ((size_t)c->end % 2) ctx.cursor = --c->end, c->next = ctx.used, ctx.used = c;
        else discard(ctx, c);
    }
    ctx.last_looked_at = ctx.used, ctx.surviving_bytes = 0;
    for (chunk* c = ctx.used; c && !holds_mark(c, mark); c = c->next) ctx.surviving_bytes += c->end - (char*)c;
}
}
