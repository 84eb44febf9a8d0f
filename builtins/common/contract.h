//: hyb::contract [device sync]
//: needs: HYB_UNROLL hyb::imin __syncthreads
namespace hyb {
// Eight iterations of one operand, for the `Side` rows or columns of a tile, on their way through shared memory. There
// are two buffers, so that one can be filled while slower threads still read the other.
template <int Side, bool AlongIterations, class T> struct tile_operand {
    static constexpr int depth = 8, each = (Side * depth + 255) / 256, pitch = Side + 4;
    struct alignas(sizeof(T) % 4 ? alignof(T) : 16) four { T items[4]; };
    T* buffers;
    T next[each];

    static __device__ bool takes_part() { return Side * depth >= 256 || threadIdx.x < Side * depth; }
    // Neighbouring threads load neighbouring elements, whichever way those run.
    static __device__ unsigned place(int e) {
        return AlongIterations ? threadIdx.x / depth + e * (256 / depth) : threadIdx.x % Side;
    }
    static __device__ unsigned iteration(int e) {
        return AlongIterations ? threadIdx.x % depth : threadIdx.x / Side + e * (256 / Side);
    }

    // Beyond an edge it loads the last element again, which no result uses.
    template <class Load>
    __forceinline__ __device__ void fetch(Load load, unsigned first, unsigned size, unsigned k, unsigned count) {
        HYB_UNROLL
        for (int e = 0; e < each; e++)
            next[e] = load(first + imin(place(e), size - 1 - first), k + imin(iteration(e), count - 1 - k));
    }
    __forceinline__ __device__ void publish(int buffer) {
        T* first = buffers + ((buffer * depth + iteration(0)) * pitch + place(0));
        HYB_UNROLL
        for (int e = 0; e < each; e++)
            if (takes_part()) first[e * (AlongIterations ? 256 / depth : 256 / Side * pitch)] = next[e];
    }
    __forceinline__ __device__ four read(int buffer, int k, int at, int group) const {
        return *(const four*)(buffers + (buffer * depth * pitch + at) + (k * pitch + group * (Side / 2)));
    }
};

// For each point of the tile at (top, left_edge), by a block of 256 threads:
//     state = start(i, j);
//     for (k = 0; k < count; k++) state = step(i, j, k, state, left(i, k), right(j, k));
//     finish(i, j, state);
template <int Height, int Width, bool LeftAlong, bool RightAlong, class Left, class Right, class Start, class Step,
          class Finish>
static __forceinline__ __device__ void contract(void* memory, unsigned top, unsigned left_edge, unsigned rows,
                                                unsigned columns, unsigned count, Left left, Right right, Start start,
                                                Step step, Finish finish) {
    // A thread has groups of 4 x 4 points, half a tile apart, so that a warp reads shared memory without conflicts.
    constexpr int groups = Height * Width / 256 == 64 ? 2 : 1, own = 4 * groups, threads_across = Width / own;
    tile_operand<Height, LeftAlong, decltype(left(0u, 0u))> of_rows;
    tile_operand<Width, RightAlong, decltype(right(0u, 0u))> of_columns;
    constexpr unsigned depth = of_rows.depth;
    of_rows.buffers = (decltype(of_rows.buffers))memory;
    of_columns.buffers = (decltype(of_columns.buffers))(of_rows.buffers + 2 * depth * of_rows.pitch);
    auto down = [](int m) { return m / 4 * (Height / 2) + threadIdx.x / threads_across * 4 + m % 4; };
    auto across = [](int n) { return n / 4 * (Width / 2) + threadIdx.x % threads_across * 4 + n % 4; };
    auto row = [&](int m) { return top + imin(down(m), rows - 1 - top); };
    auto column = [&](int n) { return left_edge + imin(across(n), columns - 1 - left_edge); };

    decltype(start(0u, 0u)) states[own * own];
    HYB_UNROLL
    for (int e = 0; e < own * own; e++) states[e] = start(row(e / own), column(e % own));
    auto fetch = [&](unsigned k) {
        of_rows.fetch(left, top, rows, k, count);
        of_columns.fetch(right, left_edge, columns, k, count);
    };
    auto advance = [&](int buffer, unsigned first, unsigned k) {
        typename decltype(of_rows)::four a[groups];
        typename decltype(of_columns)::four b[groups];
        HYB_UNROLL
        for (int g = 0; g < groups; g++) {
            a[g] = of_rows.read(buffer, k, down(0), g);
            b[g] = of_columns.read(buffer, k, across(0), g);
        }
        HYB_UNROLL
        for (int e = 0; e < own * own; e++) {
            const int m = e / own, n = e % own;
            states[e] = step(row(m), column(n), first + k, states[e], a[m / 4].items[m % 4], b[n / 4].items[n % 4]);
        }
    };
    fetch(0);
    for (unsigned first = 0, buffer = 0;; buffer ^= 1) {
        of_rows.publish(buffer);
        of_columns.publish(buffer);
        __syncthreads();
        if (count - first < depth) {
            for (unsigned k = 0; k < count - first; k++) advance(buffer, first, k);
            break;
        }
        const unsigned following = first + depth;
        fetch(imin(following, count - 1));
        HYB_UNROLL
        for (unsigned k = 0; k < depth; k++) advance(buffer, first, k);
        if (following == count) break;
        first = following;
    }
    // No point may be stored while a thread beyond the edge still reads for it, nor the next tile be published.
    __syncthreads();
    HYB_UNROLL
    for (int e = 0; e < own * own; e++)
        if (down(e / own) < rows - top && across(e % own) < columns - left_edge)
            finish(top + down(e / own), left_edge + across(e % own), states[e]);
}
}

//: hyb::contract_and_fold [device sync]
//: needs: hyb::contract hyb::imin __syncthreads
namespace hyb {
// For the 256 rows from `top`, where the columns are a loop that takes in their results in order:
//     outcome = begin(i);
//     for (j = 0; j < columns; j++) outcome = fold(i, j, outcome, the last state at (i, j));
//     finish(i, outcome);
template <bool LeftAlong, bool RightAlong, class Left, class Right, class Start, class Step, class Begin, class Fold,
          class Finish>
static __forceinline__ __device__ void contract_and_fold(void* memory, unsigned top, unsigned rows, unsigned columns,
                                                         unsigned count, Left left, Right right, Start start, Step step,
                                                         Begin begin, Fold fold, Finish finish) {
    constexpr unsigned width = 16, pitch = width + 1;
    auto* results = (decltype(start(0u, 0u))*)memory;
    const bool has_row = threadIdx.x < rows - top;
    const unsigned row = has_row ? top + threadIdx.x : top;
    auto outcome = begin(row);
    for (unsigned first = 0, some; first < columns; first += some) {
        auto keep = [&](unsigned i, unsigned j, auto state) {
            results[int(i - top) * int(pitch) + int(j - first)] = state;
        };
        contract<256, width, LeftAlong, RightAlong>(memory, top, first, rows, columns, count, left, right, start, step,
                                                    keep);
        __syncthreads();
        some = imin(columns - first, width);
        if (has_row)
            for (int j = 0; j < (int)some; j++)
                outcome = fold(row, first + j, outcome, (results + threadIdx.x * pitch)[j]);
        __syncthreads();
    }
    if (has_row) finish(row, outcome);
}
}
