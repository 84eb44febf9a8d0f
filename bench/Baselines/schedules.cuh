// General schedules, each of which a compiler could apply to a loop nest. The loop's own arithmetic is passed in as
// lambdas.
#pragma once
#include <algorithm>
#include <cstring>
#include <thread>

#include "launch.cuh"

__host__ __device__ constexpr int up(int n, int unit) { return (n + unit - 1) / unit; }

__device__ inline int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline int thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }

__device__ inline int clamp(int v, int size) { return min(max(v, 0), size - 1); }

// One thread for each of n items, or for each of w x h.
#define EACH(n) up(n, 256), 256, 0, stream
#define EACH_2D(w, h) dim3(up(w, 32), up(h, 8)), dim3(32, 8), 0, stream

template <class V> struct alignas(16) Quad {
    V v[4];
};

// for i, for j: { sum = 0; for k: sum = step(sum, a(i, k), b(k, j)); store(i, j, sum) }, with every output's k order
// kept. A block of (BM / TM) * (BN / TN) threads makes a BM x BN tile. BAlongK says that b's neighbours in memory
// differ in k.
template <int BM, int BN, int TM, int TN, bool BAlongK, class A, class B, class Step, class Store>
__device__ void tiled_contraction(int M, int N, int K, A a, B b, Step step, Store store) {
    constexpr int BK = 8, T = BM / TM * (BN / TN), EA = BM * BK / T, EB = BN * BK / T;
    using V = decltype(a(0, 0));
    using Four = Quad<V>;
    __shared__ __align__(16) V tile_a[2][BK][BM + 4], tile_b[2][BK][BN + 4];
    const int t = threadIdx.x, tx = t % (BN / TN), ty = t / (BN / TN), i0 = blockIdx.y * BM, j0 = blockIdx.x * BN;
    V sum[TM][TN] = {}, next_a[EA], next_b[EB];
    auto row = [&](int m) { return m / 4 * (BM * 4 / TM) + ty * 4 + m % 4; };
    auto column = [&](int n) { return n / 4 * (BN * 4 / TN) + tx * 4 + n % 4; };
    auto b_k = [](int e) { return BAlongK ? e % BK : e / BN; };
    auto b_j = [](int e) { return BAlongK ? e / BK : e % BN; };
    auto fetch = [&](int k0) {
#pragma unroll
        for (int e = 0; e < EA; e++) next_a[e] = a(min(i0 + (t + e * T) / BK, M - 1), min(k0 + t % BK, K - 1));
#pragma unroll
        for (int e = 0; e < EB; e++) next_b[e] = b(min(k0 + b_k(t + e * T), K - 1), min(j0 + b_j(t + e * T), N - 1));
    };
    auto advance = [&](int side, int k) {
        __align__(16) V x[TM], y[TN];
#pragma unroll
        for (int m = 0; m < TM; m += 4) *(Four*)&x[m] = *(Four*)&tile_a[side][k][row(m)];
#pragma unroll
        for (int n = 0; n < TN; n += 4) *(Four*)&y[n] = *(Four*)&tile_b[side][k][column(n)];
#pragma unroll
        for (int e = 0; e < TM * TN; e++) sum[e / TN][e % TN] = step(sum[e / TN][e % TN], x[e / TN], y[e % TN]);
    };
    fetch(0);
    for (int k0 = 0, side = 0; k0 < K; k0 += BK, side ^= 1) {
#pragma unroll
        for (int e = 0; e < EA; e++) tile_a[side][t % BK][(t + e * T) / BK] = next_a[e];
#pragma unroll
        for (int e = 0; e < EB; e++) tile_b[side][b_k(t + e * T)][b_j(t + e * T)] = next_b[e];
        __syncthreads();
        if (k0 + BK <= K) {
            fetch(k0 + BK);
#pragma unroll
            for (int k = 0; k < BK; k++) advance(side, k);
        } else {
#pragma unroll 1
            for (int k = 0; k < K - k0; k++) advance(side, k);
        }
    }
#pragma unroll
    for (int e = 0; e < TM * TN; e++) {
        int i = i0 + row(e / TN), j = j0 + column(e % TN);
        if (i < M && j < N) store(i, j, sum[e / TN][e % TN]);
    }
}

template <int G> __device__ unsigned group_mask() { return ~0u >> (32 - G) << (threadIdx.x % 32 / G * G); }

// The in-order sum of term(begin..end), by G neighbouring lanes that each compute every G-th term. All of them get the
// result.
template <int G, class Term> __device__ auto lane_sum(int begin, int end, Term term) {
    constexpr int U = 8;
    using T = decltype(term(0));
    const int lane = threadIdx.x % G;
    const unsigned mask = group_mask<G>();
    T sum = 0;
    int k = begin;
    for (; k + G * U <= end; k += G * U) {
        T v[U];
#pragma unroll
        for (int u = 0; u < U; u++) v[u] = term(k + u * G + lane);
#pragma unroll
        for (int e = 0; e < U * G; e++) sum += __shfl_sync(mask, v[e / G], e % G, G);
    }
    for (; k < end; k += G) {
        T v = k + lane < end ? term(k + lane) : 0;
        for (int l = 0; l < min(G, end - k); l++) sum += __shfl_sync(mask, v, l, G);
    }
    return sum;
}

// sum + term(p[0]) + term(p[1]) + ... in that order, for a 16-byte-aligned p in shared memory. Loads run a batch ahead
// of the additions.
template <class V, class Term> __device__ V fold(V sum, const V* p, int n, Term term) {
    struct alignas(16) Batch {
        V v[64 / sizeof(V)];
    };

    constexpr int B = 64 / sizeof(V);
    const int batches = n / B;
    if (batches) {
        Batch now = *(const Batch*)p;
#pragma unroll 4
        for (int b = 0; b < batches; b++) {
            Batch next = ((const Batch*)p)[min(b + 1, batches - 1)];
#pragma unroll
            for (int k = 0; k < B; k++) sum += term(now.v[k]);
            now = next;
        }
    }
    for (int k = batches * B; k < n; k++) sum += term(p[k]);
    return sum;
}

// In a block of 32 + T threads, T compute term(row, column) for R rows into shared memory, C columns at a time, while
// the first warp adds up the tile before. Thread r < R gets the in-order sum of row blockIdx.x * R + r. AlongRow says
// that neighbours in memory differ in the column.
template <int R, int C, int T, bool AlongRow = true, class Term>
__device__ auto piped_sum(int rows, int columns, Term term) {
    using V = decltype(term(0, 0));
    constexpr int E = R * C / T;
    __shared__ __align__(16) V tile[2][R][C + 16 / sizeof(V)];
    const int t = threadIdx.x - 32;
    auto r = [&](int e) { return AlongRow ? e * T / C + t / C : t % R; };
    auto c = [&](int e) { return AlongRow ? e * T % C + t % C : e * T / R + t / R; };
    V sum = 0;
    for (int c0 = 0, side = 0; c0 < columns + C; c0 += C, side ^= 1) {
        if (t >= 0 && c0 < columns) {
            V next[E];
#pragma unroll
            for (int e = 0; e < E; e++)
                next[e] = term(min((int)blockIdx.x * R + r(e), rows - 1), min(c0 + c(e), columns - 1));
#pragma unroll
            for (int e = 0; e < E; e++) tile[side][r(e)][c(e)] = next[e];
        }
        if (threadIdx.x < R && c0)
            sum = fold(sum, tile[side ^ 1][threadIdx.x], min(C, columns - c0 + C), [](V v) { return v; });
        __syncthreads();
    }
    return sum;
}

// The same for ragged rows that lie end to end: a block stages the terms of its 256 rows, and each thread adds up its
// own.
template <class Term> __device__ float staged_ragged_sum(const int* start, int rows, Term term) {
    constexpr int C = 4096;
    __shared__ __align__(16) float tile[C];
    const int first = blockIdx.x * 256, row = first + threadIdx.x;
    const int begin = start[min(row, rows)], end = start[min(row + 1, rows)], last = start[min(first + 256, rows)];
    float sum = 0;
    for (int k0 = start[first]; k0 < last; k0 += C) {
        float next[C / 256];
#pragma unroll
        for (int e = 0; e < C / 256; e++) next[e] = term(min(k0 + e * 256 + (int)threadIdx.x, last - 1));
#pragma unroll
        for (int e = 0; e < C / 256; e++) tile[e * 256 + threadIdx.x] = next[e];
        __syncthreads();
        int k = max(begin - k0, 0), stop = min(end - k0, C);
        for (int head = stop - k < 48 ? stop : up(k, 4) * 4; k < head; k++) sum += tile[k];
        if (k < stop) sum = fold(sum, tile + k, stop - k, [](float v) { return v; });
        __syncthreads();
    }
    return sum;
}

// Each warp of a block keeps a row of n floats in shared memory, row_pitch(n) apart. It gets the sum of term(x) over
// its row. The lanes of the first warp add up a row each.
__host__ __device__ constexpr int row_pitch(int n) { return up(n, 32) * 32 + 4; }

template <class Term> __device__ float shared_row_sum(const float* rows, int n, Term term) {
    __shared__ float sums[32];
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) sums[threadIdx.x] = fold(0.f, rows + threadIdx.x * row_pitch(n), n, term);
    __syncthreads();
    return sums[threadIdx.x / 32];
}

// The sum of a warp's values, in any order. Every lane gets it.
template <class T> __device__ T warp_sum(T value) {
    for (int d = 16; d; d /= 2) value += __shfl_xor_sync(~0u, value, d);
    return value;
}

// Adds every thread's value to *total, in any order, with one atomic for each block of 256.
template <class T> __device__ void add_to(T* total, T value) {
    __shared__ T warps[8];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x) return;
    for (int w = 1; w < 8; w++) value += warps[w];
    atomicAdd(total, value);
}

// Runs what `enqueue` launches as a CUDA graph. Call scratch() before this, not inside it.
template <class F> static void as_graph(F enqueue) {
    auto capture = [&] {
        cudaGraph_t graph;
        cudaGraphExec_t exec = nullptr;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
        enqueue();
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&exec, graph, 0);
        cudaGraphDestroy(graph);
        return exec;
    };
    cudaGraphLaunch(keep<cudaGraphExec_t>(capture, cudaGraphExecDestroy), stream);
}

template <class T> static T* pinned(size_t n) {
    auto make = [=] {
        T* p;
        cudaMallocHost(&p, n * sizeof(T));
        return p;
    };
    return keep<T*>(make, cudaFreeHost);
}

inline cudaStream_t side_stream() {
    auto make = [] {
        cudaStream_t s;
        cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);
        return s;
    };
    return keep<cudaStream_t>(make, cudaStreamDestroy);
}

// An element-wise kernel over pageable host arrays of n floats. Each of several threads takes chunks through its own
// pinned buffers and stream, so that host copies, uploads, kernels and downloads overlap. launch gets (inputs, output,
// count, stream).
template <class Launch> static void pipeline(std::vector<const float*> inputs, float* output, size_t n, size_t chunk,
                                             int threads, Launch launch) {
    const size_t arrays = inputs.size() + 1;
    std::vector<std::thread> workers;
    for (int w = 0; w < threads; w++) {
        float *staging = pinned<float>(arrays * chunk), *device = scratch<float>(arrays * chunk);
        cudaStream_t own = side_stream();
        workers.emplace_back([=] {
            std::vector<const float*> uploaded;
            for (size_t i = 0; i < inputs.size(); i++) uploaded.push_back(device + (i + 1) * chunk);
            for (size_t first = w * chunk; first < n; first += threads * chunk) {
                size_t bytes = 4 * std::min(chunk, n - first);
                for (size_t i = 1; i < arrays; i++) {
                    memcpy(staging + i * chunk, inputs[i - 1] + first, bytes);
                    cudaMemcpyAsync(device + i * chunk, staging + i * chunk, bytes, cudaMemcpyHostToDevice, own);
                }
                launch(uploaded, device, (int)(bytes / 4), own);
                cudaMemcpyAsync(staging, device, bytes, cudaMemcpyDeviceToHost, own);
                cudaStreamSynchronize(own);
                memcpy(output + first, staging, bytes);
            }
        });
    }
    for (auto& worker : workers) worker.join();
}
