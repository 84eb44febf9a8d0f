// The entry points that have several loops, or whose data stays on the host, by hand. nests.cu explains the names.
#include <cmath>

#include "schedules.cuh"

// ---- jacobi: u, next, source, n, steps

__device__ inline void relax(const float* u, float* next, const float* source, int n, int x, int y) {
    if (int i = y * n + x; x > 0 && y > 0 && x < n - 1 && y < n - 1)
        next[i] = 0.25f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + source[i]);
}

__global__ void jacobi_plain(const float* u, float* next, const float* source, int n) {
    relax(u, next, source, n, thread_x(), thread_y());
}

// Four steps in shared memory on an S x S patch, of which the middle is kept. The last step but one is not stored.
template <int S> __global__ void __launch_bounds__(512)
    jacobi_patch(const float* u, float* next, const float* source, int n) {
    constexpr int H = 4, E = S * S / 512;
    __shared__ float patch[2][S][S];
    int tx = threadIdx.x % S, ty = threadIdx.x / S * E, x = blockIdx.x * (S - 2 * H) - H + tx,
        y = blockIdx.y * (S - 2 * H) - H + ty;
    float f[E], v[E];
#pragma unroll
    for (int e = 0; e < E; e++)
        v[e] = u[clamp(y + e, n) * n + clamp(x, n)], f[e] = source[clamp(y + e, n) * n + clamp(x, n)];
#pragma unroll
    for (int step = 0; step < H; step++) {
        auto p = patch[step & 1];
#pragma unroll
        for (int e = 0; e < E; e++) p[ty + e][tx] = v[e];
        __syncthreads();
        float above = p[max(ty - 1, 0)][tx];
#pragma unroll
        for (int e = 0; e < E; e++) {
            float below = e + 1 < E ? v[(e + 1) % E] : p[min(ty + E, S - 1)][tx];
            float value = 0.25f * (p[ty + e][max(tx - 1, 0)] + p[ty + e][min(tx + 1, S - 1)] + above + below + f[e]);
            above = v[e];
            if (x > 0 && y + e > 0 && x < n - 1 && y + e < n - 1) v[e] = value;
        }
    }
#pragma unroll
    for (int e = 0; e < E; e++)
        if (tx >= H && tx < S - H && ty + e >= H && ty + e < S - H && x < n && y + e < n) next[(y + e) * n + x] = v[e];
}

// Launch per step.
LAUNCHER(jacobiPlain) {
    int steps = a[4];
    for (int step = 0; step < steps; step++)
        jacobi_plain<<<EACH_2D(a[3], a[3])>>>(a[step & 1], a[~step & 1], a[2], a[3]);
}

LAUNCHER(jacobiGraph) {
    as_graph([&] {
        for (int step = 0; step < (int)a[4]; step++)
            jacobi_plain<<<EACH_2D(a[3], a[3])>>>(a[step & 1], a[~step & 1], a[2], a[3]);
    });
}

// 4 steps per launch in shared memory, graph.
LAUNCHER(jacobiTuned) {
    int n = a[3], launches = (int)a[4] / 4;
    float *spare = scratch<float>(n * n), *from = a[0];
    as_graph([&] {
        for (int left = launches; left > 0; left--) {
            float* to = left == 1 ? (float*)a[0] : left & 1 ? spare : (float*)a[1];
            if (n < 1000) jacobi_patch<32><<<dim3(up(n, 24), up(n, 24)), 512, 0, stream>>>(from, to, a[2], n);
            else jacobi_patch<64><<<dim3(up(n, 56), up(n, 56)), 512, 0, stream>>>(from, to, a[2], n);
            from = to;
        }
    });
}

// ---- flood: distance, next, n

__global__ void flood_start(int* distance, int* next, int n) {
    if (int i = thread_x(); i < n * n) distance[i] = next[i] = i == n + 1 ? 0 : n * n;
}

__global__ void flood_step(const int* distance, int* next, int n, int* changed) {
    int x = thread_x(), y = thread_y(), i = y * n + x;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    int nearest = min(min(distance[i - 1], distance[i + 1]), min(distance[i - n], distance[i + n]));
    next[i] = min(distance[i], nearest + 1);
    if (next[i] != distance[i]) *changed = 1;
}

// A launch and a wait for each step.
LAUNCHER(floodPlain) {
    int n = a[2], *changed = scratch<int>(1), *seen = pinned<int>(1), step = 0;
    flood_start<<<EACH(n * n)>>>(a[0], a[1], n);
    do {
        cudaMemsetAsync(changed, 0, 4, stream);
        flood_step<<<EACH_2D(n, n)>>>(a[step & 1], a[~step & 1], n, changed);
        cudaMemcpyAsync(seen, changed, 4, cudaMemcpyDeviceToHost, stream);
        cudaStreamSynchronize(stream);
    } while (step++, *seen);
}

// It is told the number of steps, so it tests nothing.
LAUNCHER(floodGraph) {
    int n = a[2], *changed = scratch<int>(1);
    as_graph([&] {
        flood_start<<<EACH(n * n)>>>(a[0], a[1], n);
        for (int step = 0; step <= 2 * (n - 3); step++)
            flood_step<<<EACH_2D(n, n)>>>(a[step & 1], a[~step & 1], n, changed);
    });
}

// ---- cg: x, b, r, p, ap, side, iterations. The dot products stay on the device, in s: r.r, p.Ap, the next r.r, and so
// on.

// With `Dot`, a kernel also adds up the dot product that follows it.
template <bool Dot> __global__ void cg_start(double* x, const double* b, double* r, double* p, int n, double* s) {
    int i = thread_x();
    if (i < n) x[i] = 0, r[i] = p[i] = b[i];
    if (Dot) add_to(s, i < n ? b[i] * b[i] : 0);
}

template <bool Dot> __global__ void cg_apply(const double* p, double* ap, int side, double* s) {
    int i = thread_x(), n = side * side;
    double sum = 0;
    if (i < n) {
        sum = 4 * p[i];
        if (i % side > 0) sum -= p[i - 1];
        if (i % side < side - 1) sum -= p[i + 1];
        if (i >= side) sum -= p[i - side];
        if (i < n - side) sum -= p[i + side];
        ap[i] = sum;
    }
    if (Dot) add_to(s + 1, i < n ? p[i] * sum : 0);
}

template <bool Dot> __global__ void cg_update(double* x, double* r, const double* p, const double* ap, int n, double* s) {
    int i = thread_x();
    double alpha = s[0] / s[1], residual = 0;
    if (i < n) x[i] += alpha * p[i], residual = r[i] -= alpha * ap[i];
    if (Dot) add_to(s + 2, residual * residual);
}

__global__ void cg_turn(double* p, const double* r, int n, const double* s) {
    if (int i = thread_x(); i < n) p[i] = r[i] + s[2] / s[0] * p[i];
}

__global__ void dot_any_order(const double* x, const double* y, int n, double* total) {
    add_to(total, thread_x() < n ? x[thread_x()] * y[thread_x()] : 0);
}

__global__ void dot_in_order(const double* x, const double* y, int n, double* total) {
    double sum = piped_sum<1, 2048, 256>(1, n, [=](int, int i) { return x[i] * y[i]; });
    if (threadIdx.x == 0) *total = sum;
}

template <bool Fused> static void cg_launches(Arguments a, double* s, bool in_order) {
    double *x = a[0], *r = a[2], *p = a[3], *ap = a[4];
    int side = a[5], n = side * side, iterations = a[6];
    auto dot = [&](double* u, double* v, double* total) {
        if (in_order) dot_in_order<<<1, 288, 0, stream>>>(u, v, n, total);
        else if (!Fused) dot_any_order<<<EACH(n)>>>(u, v, n, total);
    };
    cudaMemsetAsync(s, 0, 8 * (2 * iterations + 1), stream);
    cg_start<Fused><<<EACH(n)>>>(x, a[1], r, p, n, s);
    dot(r, r, s);
    for (int iteration = 0; iteration < iterations; iteration++, s += 2) {
        cg_apply<Fused><<<EACH(n)>>>(p, ap, side, s);
        dot(p, ap, s + 1);
        cg_update<Fused><<<EACH(n)>>>(x, r, p, ap, n, s);
        dot(r, r, s + 2);
        cg_turn<<<EACH(n)>>>(p, r, n, s);
    }
}

static double* cg_scalars(Arguments a) { return scratch<double>(2 * (int)a[6] + 1); }

// Launch per loop, dots in any order.
LAUNCHER(cgPlain) { cg_launches<false>(a, cg_scalars(a), false); }

// Graph, dots staged by one block.
LAUNCHER(cgTuned) {
    double* s = cg_scalars(a);
    as_graph([&] { cg_launches<false>(a, s, true); });
}

// Graph, dots fused into the maps.
LAUNCHER(cgAnyOrder) {
    double* s = cg_scalars(a);
    as_graph([&] { cg_launches<true>(a, s, false); });
}

// ---- chain: input, output, gain, bias, length

__device__ inline float leaky(float t) { return t > 0 ? t : 0.01f * t; }

__global__ void chain_scale(const float* in, float* temp, int n, float gain, float bias) {
    if (int i = thread_x(); i < n) temp[i] = in[i] * gain + bias;
}

__global__ void chain_leak(float* temp, int n) {
    if (int i = thread_x(); i < n) temp[i] = leaky(temp[i]);
}

__global__ void chain_mix(const float* in, const float* temp, float* out, int n) {
    if (int i = thread_x(); i < n) out[i] = temp[i] * temp[i] + in[i];
}

__global__ void chain_fused(const float4* in, float4* out, int quads, float gain, float bias) {
    auto f = [=](float x) {
        float t = leaky(x * gain + bias);
        return t * t + x;
    };
    if (int i = thread_x(); i < quads) {
        float4 v = in[i];
        out[i] = {f(v.x), f(v.y), f(v.z), f(v.w)};
    }
}

// Launch per loop.
LAUNCHER(chainPlain) {
    int n = a[4];
    float* temp = scratch<float>(n);
    chain_scale<<<EACH(n)>>>(a[0], temp, n, a[2], a[3]);
    chain_leak<<<EACH(n)>>>(temp, n);
    chain_mix<<<EACH(n)>>>(a[0], temp, a[1], n);
}

// Fused, no temporary, 16-byte accesses.
LAUNCHER(chainTuned) {
    int quads = (int)a[4] / 4;
    chain_fused<<<EACH(quads)>>>(a[0], a[1], quads, a[2], a[3]);
}

// ---- jagged: the rows end to end in pageable host memory, count, length

__global__ void normalize_plain(float* v, int rows, int length) {
    if (thread_x() >= rows) return;
    v += thread_x() * length;
    float sum = 0;
    for (int j = 0; j < length; j++) sum += v[j] * v[j];
    float norm = sqrtf(sum);
    for (int j = 0; j < length; j++) v[j] /= norm;
}

__global__ void normalize_lanes(const float* in, float* out, int rows, int length) {
    int r = thread_x() / 32;
    if (r >= rows) return;
    float norm = sqrtf(lane_sum<32>(r * length, (r + 1) * length, [=](int k) { return in[k] * in[k]; }));
    for (int k = r * length + threadIdx.x % 32; k < (r + 1) * length; k += 32) out[k] = in[k] / norm;
}

// One flat array: cudaMemcpy, thread per row, cudaMemcpy.
LAUNCHER(jaggedPlain) {
    size_t n = (int)a[1] * (int)a[2];
    float* host = a[0];
    float* device = scratch<float>(n);
    cudaMemcpyAsync(device, host, 4 * n, cudaMemcpyHostToDevice, stream);
    normalize_plain<<<EACH(a[1])>>>(device, a[1], a[2]);
    cudaMemcpyAsync(host, device, 4 * n, cudaMemcpyDeviceToHost, stream);
}

// One flat array: chunks overlapped on 8 threads.
LAUNCHER(jaggedTuned) {
    int length = a[2];
    pipeline({(float*)a[0]}, a[0], (int)a[1] * length, 1024 * length, 8,
             [=](auto& in, float* out, int n, cudaStream_t on) {
                 normalize_lanes<<<up(n / length, 8), 256, 0, on>>>(in[0], out, n / length, length);
             });
}

// ---- blend: a, b and result in pageable host memory, t, length

__global__ void blend_plain(const float* a, const float* b, float* result, int n, float t) {
    if (int i = thread_x(); i < n) result[i] = a[i] + t * (b[i] - a[i]);
}

// cudaMemcpy, kernel, cudaMemcpy.
LAUNCHER(blendPlain) {
    float *x = a[0], *y = a[1], *result = a[2];
    size_t n = (int)a[4];
    float* device = scratch<float>(3 * n);
    cudaMemcpyAsync(device, x, 4 * n, cudaMemcpyHostToDevice, stream);
    cudaMemcpyAsync(device + n, y, 4 * n, cudaMemcpyHostToDevice, stream);
    blend_plain<<<EACH(n)>>>(device, device + n, device + 2 * n, n, a[3]);
    cudaMemcpyAsync(result, device + 2 * n, 4 * n, cudaMemcpyDeviceToHost, stream);
}

// 1 MB chunks overlapped on 14 threads.
LAUNCHER(blendTuned) {
    float t = a[3];
    pipeline({(float*)a[0], (float*)a[1]}, a[2], (int)a[4], 1 << 18, 14,
             [=](auto& in, float* out, int n, cudaStream_t on) {
                 blend_plain<<<up(n, 256), 256, 0, on>>>(in[0], in[1], out, n, t);
             });
}
