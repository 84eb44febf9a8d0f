A stable radix sort, a byte at a time from the lowest. One kernel counts every digit of every key. Each pass then reads
and writes the keys once: a block sorts its tile in shared memory, and learns where each digit's keys go by looking back
at the counts of earlier tiles. This is Adinets and Merrill's Onesweep. One block does all the passes of a short array.

The state has 256 counts for each pass, and then two sets of 256 words for each tile, which the passes use in turn.

//: hyb::radix_digits [device]
//: needs: hyb::bit_cast hyb::collective_bits hyb::collective_rank __byte_perm
namespace hyb {
template <class Key, bool Descending> struct radix_digits {
    using bits = collective_bits<Key>;
    int pass;

    // Signs and directions only change the order of the 256 bins, which costs nothing for each key.
    __device__ unsigned of(bits key) const {
        if constexpr (std::is_floating_point_v<Key>) key = collective_rank(bit_cast<Key>(key));
        return __byte_perm(sizeof key == 8 ? (unsigned)(1ULL * key >> 8 * pass) : (unsigned)key, 0,
                           sizeof key == 8 ? 0x4440 : 0x4440 + pass);
    }
    __device__ unsigned in_place(unsigned place) const {
        const bool has_sign = std::is_integral_v<Key> && std::is_signed_v<Key> && pass == sizeof(Key) - 1;
        return place ^ (Descending ? 255 : 0) ^ (has_sign ? 128 : 0);
    }
    // No key comes after this one, and the sort is stable, so it fills a tile up and stays at the end.
    static __device__ bits last_key() {
        const bits ones = (bits)~0ULL, positive = std::is_signed_v<Key> ? ones >> 1 : ones;
        return !Descending ? positive : std::is_floating_point_v<Key> ? ones : (bits)~positive;
    }
};
}

//: hyb::count_digits [device sync]
//: needs: HYB_UNROLL hyb::shared hyb::collective_step hyb::collective_count hyb::follow_step hyb::visit_items
//: needs: hyb::radix_digits atomicAdd __syncthreads
namespace hyb {
template <class Key, int Threads, int Packs>
static __forceinline__ __device__ void count_digits(const collective_step& step) {
    using bits = collective_bits<Key>;
    unsigned* bins = shared<unsigned>(0);
    for (unsigned i = threadIdx.x; i < 256 * sizeof(Key); i += Threads) bins[i] = 0;
    follow_step();
    __syncthreads();
    visit_items<Threads, Packs>((const bits*)step.from, collective_count(step.count_at, step.count), [&](auto keys) {
        HYB_UNROLL
        for (unsigned i = 0; i < keys.length * sizeof(Key); i++) {
            const int pass = i % sizeof(Key);
            atomicAdd(&bins[256 * pass + radix_digits<Key, false>{pass}.of(keys.get(i / sizeof(Key)))], 1u);
        }
    });
    __syncthreads();
    for (unsigned i = threadIdx.x; i < 256 * sizeof(Key); i += Threads)
        if (bins[i]) atomicAdd((unsigned*)step.state + i, bins[i]);
}
}

//: hyb::lanes_with_digit [device sync]
//: needs: HYB_UNROLL __match_any_sync
namespace hyb {
// A multiplication inverts the votes, since the units for logic are the busiest. It needs a -1 that is no constant.
static __forceinline__ __device__ unsigned lanes_with_digit(unsigned digit, [[maybe_unused]] int minus_one) {
#ifdef __CUDA_ARCH__
    // The match instruction takes a turn for each different value, so a vote on each bit is faster.
    auto agreeing = [=](unsigned bit) {
        unsigned lanes;
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;"
                     " @!p mad.lo.s32 %0, %0, %2, %2; }"
                     : "=r"(lanes) : "r"(digit & 1u << bit), "r"(minus_one));
        return lanes;
    };
    unsigned alike = ~0u;
    HYB_UNROLL
    for (unsigned bit = 0; bit < 8; bit += 2)
        asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(alike) : "r"(agreeing(bit)), "r"(agreeing(bit + 1)));
    return alike;
#else
    return __match_any_sync(~0u, digit);
#endif
}
}

//: hyb::tile_sorter [device sync]
//: needs: HYB_UNROLL hyb::shared hyb::scan_lanes hyb::lanes_with_digit atomicAdd __popc __syncthreads
//: needs: __syncthreads_or __syncwarp
namespace hyb {
// Orders a tile by one digit. Each warp has `rows` rows of 32 neighbouring keys, and the first 256 threads each look
// after one digit, in the order of the result.
template <int Threads, int Rows, class Digits> struct tile_sorter {
    static constexpr unsigned warps = Threads / 32, shared_bytes = 1024 * warps + 32;
    Digits digits;
    unsigned rows;
    unsigned total = 0, start = 0;  // of this thread's digit in the tile

    static __device__ unsigned* counters(unsigned warp) { return shared<unsigned>(1024 * warp); }
    __device__ unsigned position(unsigned row) const { return (threadIdx.x / 32 * rows + row) * 32 + threadIdx.x % 32; }

    // The sum of the values of earlier digits. Its barrier also tells whether any thread's `vote` is true.
    static __device__ unsigned sum_before(unsigned value, bool& vote) {
        unsigned *sums = counters(warps), through = 0;
        if (threadIdx.x < 256) {
            through = scan_lanes(value, [](unsigned a, unsigned b) { return a + b; });
            if (threadIdx.x % 32 == 31) sums[threadIdx.x / 32] = through;
        }
        vote = __syncthreads_or(vote);
        HYB_UNROLL
        for (unsigned warp = 0; warp < 7; warp++) through += warp < threadIdx.x / 32 ? sums[warp] : 0;
        return through - value;
    }

    template <class Bits> __device__ void count(const Bits (&keys)[Rows]) {
        unsigned* own = counters(threadIdx.x / 32);
        HYB_UNROLL
        for (unsigned i = 0; i < 256; i += 32) own[i + threadIdx.x % 32] = 0;
        __syncwarp();
        HYB_UNROLL
        for (unsigned row = 0; row < Rows; row++)
            if (row < rows) atomicAdd(&own[digits.of(keys[row])], 1u);
        __syncthreads();
        if (threadIdx.x >= 256) return;
        HYB_UNROLL
        for (unsigned warp = 0; warp < warps; warp++) total += counters(warp)[digits.in_place(threadIdx.x)];
    }

    // After `count`, calls put(row, place in the sorted tile) for each of this thread's keys.
    template <class Bits, class Put> __device__ void place(const Bits (&keys)[Rows], Put put) {
        bool is_one_digit = total == rows * Threads;
        start = sum_before(total, is_one_digit);
        if (is_one_digit) {
            HYB_UNROLL
            for (unsigned row = 0; row < Rows; row++)
                if (row < rows) put(row, position(row));
            return;
        }
        if (threadIdx.x < 256) {
            HYB_UNROLL
            for (unsigned warp = 0, next = start; warp < warps; warp++) {
                unsigned& counter = counters(warp)[digits.in_place(threadIdx.x)];
                const unsigned keys_there = counter;
                counter = next, next += keys_there;
            }
        }
        __syncthreads();
        // A zero that the compiler cannot see, or it keeps every digit from `count` and runs out of registers.
        const int zero = start >> 31;
        const Digits again = {digits.pass + zero};
        const unsigned lane = threadIdx.x % 32, up_to_lane = ~0u >> (31 - lane);
        HYB_UNROLL
        for (unsigned row = 0; row < Rows; row++) {
            if (row >= rows) break;
            const unsigned digit = again.of(keys[row]), alike = lanes_with_digit(digit, zero - 1);
            const unsigned through = __popc(alike & up_to_lane);
            unsigned* counter = counters(threadIdx.x / 32) + digit;
            const unsigned taken = *counter;
            __syncwarp();
            if (alike <= up_to_lane) *counter = taken + through;
            __syncwarp();
            put(row, taken + through - 1);
        }
    }
};
}

//: hyb::move_values [device]
//: needs: HYB_UNROLL hyb::raw_bytes
namespace hyb {
// Has the block copy from[source(i)] to to[target(i)] for each i below `count` whose target is below `limit`.
// Neighbouring threads take neighbouring parts of a large value.
template <int Bytes, int Threads, class Source, class Target>
static __forceinline__ __device__ void move_values(void* to, const void* from, unsigned count, unsigned limit,
                                                   Source source, Target target) {
    using unit = raw_unit<Bytes>;
    constexpr unsigned parts = Bytes / sizeof(unit), batch = sizeof(unit) == 16 ? 4 : 8;
    for (unsigned first = threadIdx.x; first < count * parts; first += batch * Threads) {
        unit held[batch];
        HYB_UNROLL
        for (unsigned j = 0; j < batch; j++) {
            const unsigned i = first + j * Threads < count * parts ? first + j * Threads : first;
            held[j] = ((const unit*)from)[(size_t)source(i / parts) * parts + i % parts];
        }
        HYB_UNROLL
        for (unsigned j = 0, i = first; j < batch; j++, i += Threads)
            if (i < count * parts)
                if (const unsigned at = target(i / parts); at < limit)
                    ((unit*)to)[(size_t)at * parts + i % parts] = held[j];
    }
}
}

//: hyb::digit_counts [device]
//: needs: HYB_UNROLL hyb::peek
namespace hyb {
// What the tiles have posted for one digit: nothing yet (0), one more than their own keys, or, with the top bit, where
// their keys end in the result.
struct digit_counts {
    static constexpr unsigned is_end = 1u << 31;
    unsigned* of_first_tile;

    __device__ unsigned* of(unsigned tile) const { return of_first_tile + 256ULL * tile; }
    __device__ void post(unsigned word) const { *(volatile unsigned*)of(blockIdx.x) = word; }

    // Where this tile's keys start. The first tile posts only its end. Reading several at once hides their latency.
    __device__ unsigned look_back() const {
        constexpr unsigned batch = 4;
        for (unsigned tile = blockIdx.x, between = 0;; tile -= batch) {
            unsigned seen[batch];
            HYB_UNROLL
            for (unsigned j = 0; j < batch; j++) seen[j] = j < tile ? peek(of(tile - 1) - 256 * j) : 0;
            HYB_UNROLL
            for (unsigned j = 0; j < batch; j++) {
                while (seen[j] == 0) seen[j] = peek(of(tile - 1) - 256 * j);
                if (seen[j] & is_end) return seen[j] - is_end + between;
                between += seen[j] - 1;
            }
        }
    }
};
}

//: hyb::sort_pass [device sync]
//: needs: HYB_UNROLL hyb::shared hyb::collective_step hyb::collective_count hyb::follow_step hyb::raw_bytes
//: needs: hyb::radix_digits hyb::tile_sorter hyb::move_values hyb::digit_counts __syncthreads
namespace hyb {
// Values that one instruction can move follow their keys through shared memory. Others are fetched by their origin.
template <class Key, int ValueBytes, bool Descending, int Threads, int Rows>
static __forceinline__ __device__ void sort_pass(const collective_step& step) {
    using bits = collective_bits<Key>;
    constexpr unsigned tile = Threads * Rows;
    constexpr bool stages = ValueBytes > 0 && ValueBytes <= 16 && (ValueBytes & (ValueBytes - 1)) == 0;
    constexpr bool fetches = ValueBytes > 0 && !stages;
    const radix_digits<Key, Descending> digits = {step.pass};
    tile_sorter<Threads, Rows, radix_digits<Key, Descending>> sorter = {digits, Rows};
    unsigned* shifts = shared<unsigned>(sorter.shared_bytes);  // for each digit, from the tile to the result
    bits* sorted = (bits*)(shifts + 256);
    unsigned short* origins = (unsigned short*)(sorted + tile);

    follow_step();
    const unsigned count = collective_count(step.count_at, step.count), first = blockIdx.x * tile;
    if (first >= count) return;
    const unsigned present = count - first < tile ? count - first : tile;
    const unsigned limit = count < (unsigned)step.limit ? count : step.limit;
    auto load = [&](auto& rows, const auto* from, auto filler) {
        from += first + sorter.position(0);
        if (present == tile) {
            HYB_UNROLL
            for (unsigned row = 0; row < Rows; row++) rows[row] = from[32 * row];
        } else {
            HYB_UNROLL
            for (unsigned row = 0; row < Rows; row++)
                rows[row] = sorter.position(row) < present ? from[32 * row] : filler;
        }
    };
    bits keys[Rows];
    load(keys, (const bits*)step.from, digits.last_key());

    const bool has_digit = threadIdx.x < 256;
    const unsigned digit = digits.in_place(threadIdx.x);
    auto posted_in = [&](int pass) {
        return digit_counts{(unsigned*)step.state + 256 * (sizeof(Key) + pass % 2 * (size_t)gridDim.x) + threadIdx.x};
    };
    const digit_counts posted = posted_in(step.pass);
    unsigned start = 0;
    if (bool unused = false; blockIdx.x == 0)
        start = sorter.sum_before(has_digit ? ((unsigned*)step.state)[256 * step.pass + digit] : 0, unused);
    sorter.count(keys);
    if (has_digit) {
        posted.post(blockIdx.x ? sorter.total + 1 : posted.is_end | (start + sorter.total));
        posted_in(step.pass + 1).post(0);
    }
    [[maybe_unused]] unsigned places[Rows];
    sorter.place(keys, [&](unsigned row, unsigned place) {
        sorted[place] = keys[row];
        if constexpr (fetches) origins[place] = (unsigned short)sorter.position(row);
        if constexpr (stages) places[row] = place;
    });
    if (has_digit) {
        if (blockIdx.x) start = posted.look_back(), posted.post(posted.is_end | (start + sorter.total));
        shifts[digit] = start - sorter.start;
    }
    __syncthreads();

    // The fillers' places are beyond the count.
    [[maybe_unused]] unsigned packed_digits[(Rows + 3) / 4] = {};
    HYB_UNROLL
    for (unsigned row = 0, i = threadIdx.x; row < Rows; row++, i += Threads) {
        const bits key = sorted[i];
        const unsigned own = digits.of(key), at = shifts[own] + i;
        if (at < limit) ((bits*)step.to)[at] = key;
        if constexpr (stages) packed_digits[row / 4] |= own << row % 4 * 8;
    }
    if constexpr (fetches) {
        move_values<ValueBytes, Threads>(step.to_values, step.from_values, present, limit,
                                         [&](unsigned i) { return first + origins[i]; },
                                         [&](unsigned i) { return shifts[digits.of(sorted[i])] + i; });
    } else if constexpr (stages) {
        using value = raw_bytes<ValueBytes>;
        value values[Rows];
        load(values, (const value*)step.from_values, value{});
        __syncthreads();
        HYB_UNROLL
        for (unsigned row = 0; row < Rows; row++) ((value*)sorted)[places[row]] = values[row];
        __syncthreads();
        HYB_UNROLL
        for (unsigned row = 0, i = threadIdx.x; row < Rows; row++, i += Threads) {
            const value moved = ((value*)sorted)[i];
            const unsigned at = shifts[packed_digits[row / 4] >> row % 4 * 8 & 255] + i;
            if (at < limit) ((value*)step.to_values)[at] = moved;
        }
    }
}
}

//: hyb::sort_in_block [device sync]
//: needs: HYB_UNROLL hyb::shared hyb::collective_step hyb::collective_count hyb::follow_step hyb::radix_digits
//: needs: HYB_ROLLED hyb::tile_sorter hyb::move_values __syncthreads
namespace hyb {
// The values move once, at the end. They may be sorted in place, so they go by way of the state.
template <class Key, int ValueBytes, bool Descending, int Threads, int Rows>
static __forceinline__ __device__ void sort_in_block(const collective_step& step) {
    using bits = collective_bits<Key>;
    using digits = radix_digits<Key, Descending>;
    using sorter = tile_sorter<Threads, Rows, digits>;
    bits* sorted = shared<bits>(sorter::shared_bytes);
    unsigned short* origins = (unsigned short*)(sorted + Threads * Rows);

    follow_step();
    const unsigned count = collective_count(step.count_at, step.count), rows = (count + Threads - 1) / Threads;
    const unsigned limit = count < (unsigned)step.limit ? count : step.limit, first = sorter{{0}, rows}.position(0);
    bits keys[Rows];
    unsigned short came_from[Rows];
    HYB_UNROLL
    for (unsigned row = 0, i = first; row < Rows; row++, i += 32) {
        keys[row] = row < rows && i < count ? ((const bits*)step.from)[i] : digits::last_key();
        came_from[row] = (unsigned short)i;
    }
    HYB_ROLLED
    for (int pass = 0; pass < (int)sizeof(Key); pass++) {
        sorter by_digit = {{pass}, rows};
        by_digit.count(keys);
        by_digit.place(keys, [&](unsigned row, unsigned place) {
            sorted[place] = keys[row];
            if (ValueBytes) origins[place] = came_from[row];
        });
        __syncthreads();
        HYB_UNROLL
        for (unsigned row = 0, i = first; row < Rows; row++, i += 32) {
            if (row < rows) keys[row] = sorted[i];
            if (row < rows && ValueBytes) came_from[row] = origins[i];
        }
    }
    if constexpr (ValueBytes > 0) {
        auto same = [](unsigned i) { return i; };
        auto origin = [&](unsigned i) { return origins[i]; };
        move_values<ValueBytes, Threads>(step.state, step.from_values, limit, limit, origin, same);
        __syncthreads();
        move_values<ValueBytes, Threads>(step.to_values, step.state, limit, limit, same, same);
    }
    for (unsigned i = threadIdx.x; i < limit; i += Threads) ((bits*)step.to)[i] = sorted[i];
}
}

//: hyb::copy_sorted [device sync]
//: needs: hyb::collective_step hyb::collective_count hyb::follow_step hyb::copy_by_warp
namespace hyb {
template <int Bytes> static __forceinline__ __device__ void copy_by_grid(void* to, const void* from, unsigned count) {
    constexpr size_t piece = 2048;
    const size_t bytes = (size_t)Bytes * count, warps = blockDim.x / 32;
    for (size_t at = piece * (warps * blockIdx.x + threadIdx.x / 32); at < bytes; at += piece * warps * gridDim.x)
        copy_by_warp<raw_unit<Bytes>>((char*)to + at, (const char*)from + at, bytes - at < piece ? bytes - at : piece);
}

// Keys of one byte take one pass, which cannot work in place.
template <int ValueBytes> static __forceinline__ __device__ void copy_sorted(const collective_step& step) {
    follow_step();
    const unsigned count = collective_count(step.count_at, step.count);
    copy_by_grid<1>(step.to, step.from, count);
    if constexpr (ValueBytes > 0) copy_by_grid<ValueBytes>(step.to_values, step.from_values, count);
}
}
