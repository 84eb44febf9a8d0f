Lets threads take turns at memory once there is too little for all of them.

//: hyb::arena_space [device]
namespace hyb {
// Offsets run through the workspace's room, and then through the reserve.
struct arena_space {
    char *start, *reserve;
    unsigned long long room, total;

    __device__ char* at(unsigned long long offset) const {
        return offset < room ? start + offset : reserve + (offset - room);
    }
    __device__ unsigned long long offset_of(const void* memory) const {
        const unsigned long long offset = (size_t)memory - (size_t)start;
        return offset < room ? offset : (size_t)memory - (size_t)reserve + room;
    }
    __device__ bool has_reserve() const { return total > room; }
    // What threads that could wait may take without waiting.
    __device__ unsigned long long lendable() const { return has_reserve() ? room : room / 32 * 16; }
};
}

//: hyb::take_from_slab [device]
//: needs: hyb::arena_space hyb::workspace_header hyb::peek hyb::end_thread atomicAdd atomicCAS
//: needs: __threadfence __nanosleep
namespace hyb {
// Memory that one thread has to itself for a time.
struct alignas(16) slab {
    slab* earlier;      // of the same thread
    unsigned* returns;  // what those who wait for it watch
    char *start, *next, *end;
    int rank;  // its class
};
struct alignas(128) slab_queue {
    unsigned long long tickets;
    unsigned returns[478];  // one for each group of slabs
};
constexpr int slab_classes = 10;

struct turn_taking {
    unsigned long long lent, kept;  // asked of the arena by threads that could wait, and by those that cannot
    unsigned long long hole, hole_end;  // what is left of the room that the last `sweep` found
    unsigned marks[128];
    alignas(128) int layout;
    unsigned long long lent_at_most;  // once no more is lent
    slab last_slab;
    slab_queue queues[slab_classes];
};
static_assert(sizeof(turn_taking) <= sizeof workspace_header::turns);
static inline __device__ turn_taking* turns_in(workspace_header* w) { return (turn_taking*)w->turns; }

// The end of the space is cut into classes of slabs, each with four times the size of the one before. All that is left
// below them is the one slab of the last class. A thread keeps its slabs to its end, and waits only for a class above
// all that it has. So whoever has the highest can always go on, and any thread succeeds whose needs fit the last slab.
constexpr int last_class = slab_classes - 1;
enum : int { slabs_unused, slabs_in_classes, slabs_joined };

// An array whose size is a power of two fits, with the headers.
static inline __device__ unsigned long long slab_bytes(int rank) { return (4096ULL << 2 * rank) + 256; }

static inline __device__ bool has_room(const slab* s, long long bytes) { return s->end - s->next >= bytes; }

// Gives the thread's place among `count`, once those before it there have left, and the counter to raise in turn.
static inline __device__ unsigned wait_in_line(workspace_header* w, int rank, unsigned count, unsigned** returns) {
    slab_queue* queue = &turns_in(w)->queues[rank];
    constexpr unsigned counters = sizeof queue->returns / sizeof(unsigned);
    const unsigned group = (count - 1) / counters + 1, places = count / group * group;
    const unsigned long long ticket = atomicAdd(&queue->tickets, 1ULL);
    const unsigned place = (unsigned)(ticket % places), earlier = (unsigned)(ticket / places) * group;
    *returns = &queue->returns[place / group];
    for (unsigned pause = 256; (int)(peek(*returns) - earlier) < 0; pause += pause < 32768 ? pause : 0) {
        if (peek(&w->aborted)) end_thread();
        __nanosleep(pause);
    }
    __threadfence();
    return place;
}

// The last slab takes the room of the other classes, if none has been used, and what could still have been lent.
static inline __device__ void widen_last_slab(workspace_header* w, arena_space space, unsigned long long kept) {
    slab* last = &turns_in(w)->last_slab;
    if (atomicCAS(&turns_in(w)->layout, slabs_unused, slabs_joined) != slabs_in_classes)
        last->end = space.at(space.total - 1) + 1;
    if (space.has_reserve() || last->next != last->start) return;
    if (!turns_in(w)->lent_at_most) turns_in(w)->lent_at_most = atomicAdd(&turns_in(w)->lent, space.total) + 16;
    if (turns_in(w)->lent_at_most < space.lendable() && kept + turns_in(w)->lent_at_most < space.offset_of(last->start))
        last->next = last->start = space.at(kept + turns_in(w)->lent_at_most);
}

// Gives the slab that has room for `bytes` more: the thread's latest or a new one. Null if there can be none.
static inline __device__ slab* slab_with_room(workspace_header* w, arena_space space, slab* held,
                                              unsigned long long bytes) {
    unsigned long long share = (space.has_reserve() ? space.total - space.room : space.room) / 32 / 256 * 256;
    if (share > 1 << 30) share = 1 << 30;
    int classes = 0, rank = held ? held->rank + 1 : 0;
    while (classes < last_class && slab_bytes(classes) <= share) classes++;
    while (rank < classes && slab_bytes(rank) < bytes + sizeof(slab)) rank++;
    // Only threads that cannot wait add to `kept`, and they do not run beside those that can.
    const unsigned long long asked = peek(&turns_in(w)->kept), used = peek(&w->arena_used);
    const unsigned long long kept = asked < used ? asked : used, floor = kept + space.lendable();
    unsigned* returns;
    if (rank < classes && floor + (rank + 1) * share <= space.total &&
        (peek(&turns_in(w)->layout) == slabs_in_classes ||
         atomicCAS(&turns_in(w)->layout, slabs_unused, slabs_in_classes) != slabs_joined)) {
        const unsigned place = wait_in_line(w, rank, (unsigned)(share / slab_bytes(rank)), &returns);
        char* start = space.at(space.total - (rank + 1) * share + place * slab_bytes(rank));
        *(slab*)start = {held, returns, start, start + sizeof(slab), start + slab_bytes(rank), rank};
        return (slab*)start;
    }
    slab* last = &turns_in(w)->last_slab;
    if (held != last) {
        if (bytes > space.total || floor >= space.total) return nullptr;
        wait_in_line(w, last_class, 1, &returns);
        char *start = space.at(floor), *end = space.at(space.total - classes * share - 1) + 1;
        *last = {held, returns, start, start, end, last_class};
    }
    if (!has_room(last, bytes)) widen_last_slab(w, space, kept);
    return has_room(last, bytes) ? last : nullptr;
}

// New memory, and the thread's latest slab after it. If there is none, the thread must fault, which ends all that wait.
struct grant {
    char* memory;
    slab* slabs;
};

static inline __device__ grant take_from_slab(workspace_header* w, arena_space space, slab* held,
                                              unsigned long long bytes) {
    if (!held || !has_room(held, bytes)) held = slab_with_room(w, space, held, bytes);
    return {held ? (held->next += bytes) - bytes : nullptr, held};
}
}
