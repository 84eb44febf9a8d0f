// The loop nests by hand. "plain" is a CUDA programmer's first go: a thread for each output, and a launch for each
// loop. "tuned" keeps .NET's order of operations. A launcher gets the entry point's arguments, then any sizes that it
// needs.
#include <cfloat>
#include <cmath>

#include "schedules.cuh"

using byte = unsigned char;

// ---- matmul: a, b, c, rows, inner, cols

__global__ void matmul_plain(const float* a, const float* b, float* c, int rows, int inner, int cols) {
    int j = thread_x(), i = thread_y();
    if (i >= rows || j >= cols) return;
    float sum = 0;
    for (int k = 0; k < inner; k++) sum += a[i * inner + k] * b[k * cols + j];
    c[i * cols + j] = sum;
}

template <int B, int T> __global__ void __launch_bounds__(256, 2)
    matmul_tiled(const float* a, const float* b, float* c, int rows, int inner, int cols) {
    tiled_contraction<B, B, T, T, false>(
        rows, cols, inner, [=](int i, int k) { return a[i * inner + k]; },
        [=](int k, int j) { return b[k * cols + j]; }, [](float sum, float x, float y) { return sum + x * y; },
        [=](int i, int j, float sum) { c[i * cols + j] = sum; });
}

// Thread per output.
LAUNCHER(matmulPlain) { matmul_plain<<<EACH_2D(a[5], a[3])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// 128 x 128 shared tiles, 8 x 8 per thread.
LAUNCHER(matmulTuned) {
    matmul_tiled<128, 8><<<dim3(up(a[5], 128), up(a[3], 128)), 256, 0, stream>>>(a[0], a[1], a[2], a[3], a[4], a[5]);
}

// ---- kmeans: points, centroids, labels, count, clusters, dims

__global__ void kmeans_plain(const float* points, const float* centroids, int* labels, int count, int clusters,
                             int dims) {
    int p = thread_x(), best = 0;
    if (p >= count) return;
    float least = FLT_MAX;
    for (int c = 0; c < clusters; c++) {
        float distance = 0;
        for (int d = 0; d < dims; d++) {
            float diff = points[p * dims + d] - centroids[c * dims + d];
            distance += diff * diff;
        }
        if (distance < least) least = distance, best = c;
    }
    labels[p] = best;
}

// 128 threads hold 256 points in shared memory, and each works on 2 points x 20 centroids at a time.
__global__ void kmeans_tiled(const float* points, const float* centroids, int* labels, int count, int clusters,
                             int dims) {
    constexpr int J = 20;
    extern __shared__ __align__(16) float shared[];
    float *centre = shared, *point = shared + dims * J, least[2] = {FLT_MAX, FLT_MAX};
    int t = threadIdx.x, first = blockIdx.x * 256, best[2] = {};
    for (int e = t; e < 256 * dims; e += 128)
        point[e % dims * 257 + e / dims] = points[min(first * dims + e, count * dims - 1)];
    for (int c0 = 0; c0 < clusters; c0 += J) {
        __syncthreads();
        for (int e = t; e < J * dims; e += 128) centre[e] = centroids[min(c0 + e % J, clusters - 1) * dims + e / J];
        __syncthreads();
        float distance[2][J] = {};
        for (int d = 0; d < dims; d++) {
            __align__(16) float y[J];
#pragma unroll
            for (int j = 0; j < J; j += 4) *(float4*)&y[j] = *(float4*)&centre[d * J + j];
#pragma unroll
            for (int e = 0; e < 2 * J; e++) {
                float diff = point[d * 257 + t + e / J * 128] - y[e % J];
                distance[e / J][e % J] += diff * diff;
            }
        }
#pragma unroll
        for (int e = 0; e < 2 * J; e++)
            if (c0 + e % J < clusters && distance[e / J][e % J] < least[e / J])
                least[e / J] = distance[e / J][e % J], best[e / J] = c0 + e % J;
    }
    for (int p = 0; p < 2; p++)
        if (first + t + p * 128 < count) labels[first + t + p * 128] = best[p];
}

// Thread per point.
LAUNCHER(kmeansPlain) { kmeans_plain<<<EACH(a[3])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// Shared tiles, 2 x 20 per thread.
LAUNCHER(kmeansTuned) {
    kmeans_tiled<<<up(a[3], 256), 128, (int)a[5] * 277 * 4, stream>>>(a[0], a[1], a[2], a[3], a[4], a[5]);
}

// ---- convolve: image, filter, result, width, height, radius

__device__ inline int clamp(int v, int size) { return min(max(v, 0), size - 1); }

__global__ void convolve_plain(const float* image, const float* filter, float* result, int width, int height,
                               int radius) {
    int x = thread_x(), y = thread_y(), size = 2 * radius + 1;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int fy = 0; fy < size; fy++)
        for (int fx = 0; fx < size; fx++)
            sum +=
                image[clamp(y + fy - radius, height) * width + clamp(x + fx - radius, width)] * filter[fy * size + fx];
    result[y * width + x] = sum;
}

// R rows to a thread. With the radius known, the loops unroll and neighbouring rows share their loads.
template <int Radius, int R>
__global__ void convolve_known(const float* image, const float* filter, float* result, int width, int height) {
    constexpr int size = 2 * Radius + 1;
    int x = thread_x(), y = thread_y() * R;
    if (x >= width) return;
    float sum[R] = {};
#pragma unroll
    for (int f = 0; f < size * size; f++)
#pragma unroll
        for (int r = 0; r < R; r++)
            sum[r] += image[clamp(y + (r + f / size - Radius), height) * width + clamp(x + f % size - Radius, width)] *
                      filter[f];
#pragma unroll
    for (int r = 0; r < R; r++)
        if (y + r < height) result[(y + r) * width + x] = sum[r];
}

// Thread per pixel.
LAUNCHER(convolvePlain) { convolve_plain<<<EACH_2D(a[3], a[4])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// 8 rows per thread, radius known, no shared memory.
LAUNCHER(convolveTuned) { convolve_known<3, 8><<<EACH_2D(a[3], up(a[4], 8))>>>(a[0], a[1], a[2], a[3], a[4]); }

// ---- matvec: matrix, x, y, rows, cols

__global__ void matvec_plain(const float* matrix, const float* x, float* y, int rows, int cols) {
    int r = thread_x();
    if (r >= rows) return;
    float sum = 0;
    for (int c = 0; c < cols; c++) sum += matrix[r * cols + c] * x[c];
    y[r] = sum;
}

template <int R, int C, int T>
__global__ void matvec_piped(const float* matrix, const float* x, float* y, int rows, int cols) {
    float sum = piped_sum<R, C, T>(rows, cols, [=](int r, int c) { return matrix[r * cols + c] * x[c]; });
    if (int r = blockIdx.x * R + threadIdx.x; threadIdx.x < R && r < rows) y[r] = sum;
}

// Thread per row.
LAUNCHER(matvecPlain) { matvec_plain<<<EACH(a[3])>>>(a[0], a[1], a[2], a[3], a[4]); }

// One warp adds 16 rows, 8 warps stage them.
LAUNCHER(matvecTuned) {
    matvec_piped<16, 256, 256><<<up(a[3], 16), 32 + 256, 0, stream>>>(a[0], a[1], a[2], a[3], a[4]);
}

// ---- softmax: logits, probabilities, rows, cols

__global__ void softmax_plain(const float* in, float* out, int rows, int cols) {
    int r = thread_x();
    if (r >= rows) return;
    in += r * cols, out += r * cols;
    float most = -INFINITY, sum = 0;
    for (int c = 0; c < cols; c++) most = fmaxf(most, in[c]);
    for (int c = 0; c < cols; c++) sum += out[c] = expf(in[c] - most);
    for (int c = 0; c < cols; c++) out[c] /= sum;
}

__global__ void softmax_cached(const float* in, float* out, int rows, int cols) {
    extern __shared__ __align__(16) float shared[];
    int r = min(thread_x() / 32, rows - 1), lane = threadIdx.x % 32;
    float *row = shared + threadIdx.x / 32 * row_pitch(cols), most = -INFINITY;
#pragma unroll 8
    for (int c = lane; c < cols; c += 32) most = fmaxf(most, row[c] = in[r * cols + c]);
    for (int d = 16; d; d /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, d));
    for (int c = lane; c < cols; c += 32) row[c] = expf(row[c] - most);
    float sum = shared_row_sum(shared, cols, [](float e) { return e; });
    for (int c = lane; c < cols; c += 32) out[r * cols + c] = row[c] / sum;
}

// Thread per row.
LAUNCHER(softmaxPlain) { softmax_plain<<<EACH(a[2])>>>(a[0], a[1], a[2], a[3]); }

// Warp per row, kept in shared memory.
LAUNCHER(softmaxTuned) { softmax_cached<<<up(a[2], 4), 128, 16 * row_pitch(a[3]), stream>>>(a[0], a[1], a[2], a[3]); }

// ---- spmv: start, columns, values, x, y, rows

__global__ void spmv_plain(const int* start, const int* columns, const float* values, const float* x, float* y,
                           int rows) {
    int r = thread_x();
    if (r >= rows) return;
    float sum = 0;
    for (int k = start[r]; k < start[r + 1]; k++) sum += values[k] * x[columns[k]];
    y[r] = sum;
}

__global__ void spmv_staged(const int* start, const int* columns, const float* values, const float* x, float* y,
                            int rows) {
    float sum = staged_ragged_sum(start, rows, [=](int k) { return values[k] * x[columns[k]]; });
    if (thread_x() < rows) y[thread_x()] = sum;
}

// Thread per row.
LAUNCHER(spmvPlain) { spmv_plain<<<EACH(a[5])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// Block stages its 256 rows' products.
LAUNCHER(spmvTuned) { spmv_staged<<<EACH(a[5])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// ---- sobel: source, edges, width, height

__device__ inline byte sobel_pixel(const byte* p, int w) {
    int gx = p[1 - w] + 2 * p[1] + p[1 + w] - p[-1 - w] - 2 * p[-1] - p[w - 1],
        gy = p[w - 1] + 2 * p[w] + p[w + 1] - p[-1 - w] - 2 * p[-w] - p[1 - w];
    return min(255, (int)sqrtf(gx * gx + gy * gy));
}

__global__ void sobel_plain(const byte* in, byte* out, int width, int height) {
    int x = thread_x(), y = thread_y();
    if (x > 0 && y > 0 && x < width - 1 && y < height - 1) out[y * width + x] = sobel_pixel(in + y * width + x, width);
}

// A thread makes R rows of P pixels, with one load of P bytes for each row. The width is a multiple of P.
template <int P, int R>
__global__ void sobel_wide(const byte* __restrict__ in, byte* __restrict__ out, int width, int height) {
    struct alignas(P) Pixels {
        unsigned words[P / 4];
    };

    int x0 = thread_x() * P, y0 = 1 + thread_y() * R, p[R + 2][P + 2];
    if (x0 >= width) return;
#pragma unroll
    for (int r = 0; r < R + 2; r++) {
        const byte* row = in + min(y0 + r - 1, height - 1) * width + x0;
        Pixels v = *(const Pixels*)row;
        p[r][0] = x0 ? row[-1] : 0, p[r][P + 1] = x0 + P < width ? row[P] : 0;
#pragma unroll
        for (int i = 0; i < P; i++) p[r][i + 1] = v.words[i / 4] >> i % 4 * 8 & 255;
    }
#pragma unroll
    for (int r = 0; r < R; r++) {
        if (y0 + r >= height - 1) return;
        byte* row = out + (y0 + r) * width + x0;
        Pixels v = {};
#pragma unroll
        for (int i = 0; i < P; i++) {
            int gx = (p[r][i + 2] + 2 * p[r + 1][i + 2] + p[r + 2][i + 2]) - (p[r][i] + 2 * p[r + 1][i] + p[r + 2][i]);
            int gy = (p[r + 2][i] - p[r][i]) + 2 * (p[r + 2][i + 1] - p[r][i + 1]) + (p[r + 2][i + 2] - p[r][i + 2]);
            float square =
                min(gx * gx + gy * gy, 65025) + 0.5f;  // Half-way between integers, an approximate root is enough.
            unsigned edge = (int)(square * rsqrtf(square));
            if ((i == 0 && x0 == 0) || (i == P - 1 && x0 + P == width)) edge = row[i];
            v.words[i / 4] |= edge << i % 4 * 8;
        }
        *(Pixels*)row = v;
    }
}

// Thread per pixel.
LAUNCHER(sobelPlain) { sobel_plain<<<EACH_2D(a[2], a[3])>>>(a[0], a[1], a[2], a[3]); }

// 8-byte loads, 8 x 4 pixels per thread.
LAUNCHER(sobelTuned) { sobel_wide<8, 4><<<EACH_2D(up(a[2], 8), up(a[3], 4))>>>(a[0], a[1], a[2], a[3]); }

// ---- stencil3d: u, next, n, alpha

__device__ inline float diffused(const float* u, int n, float alpha) {
    return *u + alpha * (u[-1] + u[1] + u[-n] + u[n] + u[-n * n] + u[n * n] - 6 * *u);
}

__global__ void stencil_plain(const float* u, float* next, int n, float alpha) {
    int x = thread_x(), y = thread_y(), i = ((blockIdx.z + 1) * n + y) * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) next[i] = diffused(u + i, n, alpha);
}

// A thread makes 4 neighbouring points with 16-byte accesses. n is a multiple of 4.
__global__ void stencil_wide(const float* __restrict__ u, float* __restrict__ next, int n, float alpha) {
    int in_plane = thread_x() * 4, x = in_plane % n, i = (blockIdx.y + 1) * n * n + in_plane;
    if (in_plane < n || in_plane >= n * n - n) return;
    auto at = [&](int offset) { return *(const float4*)(u + i + offset); };
    float4 c = at(0), s = at(-n), t = at(n), d = at(-n * n), f = at(n * n);
    *(float4*)(next + i) = {
        x == 0 ? next[i] : c.x + alpha * (u[i - 1] + c.y + s.x + t.x + d.x + f.x - 6 * c.x),
        c.y + alpha * (c.x + c.z + s.y + t.y + d.y + f.y - 6 * c.y),
        c.z + alpha * (c.y + c.w + s.z + t.z + d.z + f.z - 6 * c.z),
        x == n - 4 ? next[i + 3] : c.w + alpha * (c.z + u[i + 4] + s.w + t.w + d.w + f.w - 6 * c.w)};
}

// Thread per point.
LAUNCHER(stencil3dPlain) {
    int n = a[2];
    stencil_plain<<<dim3(up(n, 32), up(n, 8), n - 2), dim3(32, 8), 0, stream>>>(a[0], a[1], n, a[3]);
}

// 16-byte accesses.
LAUNCHER(stencil3dTuned) {
    int n = a[2];
    stencil_wide<<<dim3(up(n * n / 4, 256), n - 2), 256, 0, stream>>>(a[0], a[1], n, a[3]);
}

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

// ---- cg: x, b, r, p, ap, side, iterations. The dot products stay on the device, in s: r.r, p.Ap, the next r.r, and so
// on.

__global__ void cg_start(double* x, const double* b, double* r, double* p, int n) {
    if (int i = thread_x(); i < n) x[i] = 0, r[i] = p[i] = b[i];
}

__global__ void cg_apply(const double* p, double* ap, int side) {
    int i = thread_x(), n = side * side;
    if (i >= n) return;
    double sum = 4 * p[i];
    if (i % side > 0) sum -= p[i - 1];
    if (i % side < side - 1) sum -= p[i + 1];
    if (i >= side) sum -= p[i - side];
    if (i < n - side) sum -= p[i + side];
    ap[i] = sum;
}

__global__ void cg_update(double* x, double* r, const double* p, const double* ap, int n, const double* s) {
    double alpha = s[0] / s[1];
    if (int i = thread_x(); i < n) x[i] += alpha * p[i], r[i] -= alpha * ap[i];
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

static void cg_launches(Arguments a, double* s, bool in_order) {
    double *x = a[0], *r = a[2], *p = a[3], *ap = a[4];
    int side = a[5], n = side * side, iterations = a[6];
    auto dot = [&](double* u, double* v, double* total) {
        if (in_order) dot_in_order<<<1, 288, 0, stream>>>(u, v, n, total);
        else dot_any_order<<<EACH(n)>>>(u, v, n, total);
    };
    cudaMemsetAsync(s, 0, 8 * (2 * iterations + 1), stream);
    cg_start<<<EACH(n)>>>(x, a[1], r, p, n);
    dot(r, r, s);
    for (int iteration = 0; iteration < iterations; iteration++, s += 2) {
        cg_apply<<<EACH(n)>>>(p, ap, side);
        dot(p, ap, s + 1);
        cg_update<<<EACH(n)>>>(x, r, p, ap, n, s);
        dot(r, r, s + 2);
        cg_turn<<<EACH(n)>>>(p, r, n, s);
    }
}

static double* cg_scalars(Arguments a) { return scratch<double>(2 * (int)a[6] + 1); }

// Launch per loop, dots in any order.
LAUNCHER(cgPlain) { cg_launches(a, cg_scalars(a), false); }

// Graph, dots staged by one block.
LAUNCHER(cgTuned) {
    double* s = cg_scalars(a);
    as_graph([&] { cg_launches(a, s, true); });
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

// ---- asian: payoffs, steps, spot, strike, rate, volatility, paths

__global__ void asian_plain(double* payoffs, int paths, int steps, double spot, double strike, double drift,
                            double shock) {
    int path = thread_x();
    if (path >= paths) return;
    unsigned long long state = path * 0x9E3779B97F4A7C15ull + 1;
    auto uniform = [&] {
        state ^= state >> 12, state ^= state << 25, state ^= state >> 27;
        return ((state * 0x2545F4914F6CDD1Dull >> 11) + 0.5) / (1ll << 53);
    };
    double price = spot, total = 0;
    for (int t = 0; t < steps; t++) {
        double radius = sqrt(-2 * log(uniform()));
        price *= exp(drift + shock * (radius * cos(2 * M_PI * uniform())));
        total += price;
    }
    payoffs[path] = fmax(total / steps - strike, 0.0);
}

// Thread per path.
LAUNCHER(asianPlain) {
    double dt = 1.0 / (int)a[1], rate = a[4], volatility = a[5];
    asian_plain<<<EACH(a[6])>>>(a[0], a[6], a[1], a[2], a[3], (rate - 0.5 * volatility * volatility) * dt,
                                volatility * sqrt(dt));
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
