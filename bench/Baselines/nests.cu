// The loop nests by hand. "plain" is a CUDA programmer's first go: a thread for each output, and a launch for each
// loop. "tuned" keeps .NET's order of operations, and "any order" does not. A launcher gets the entry point's
// arguments, then any sizes that it needs.
#include <cfloat>
#include <climits>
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

__global__ void matvec_warps(const float* matrix, const float* x, float* y, int rows, int cols) {
    int r = thread_x() / 32;
    if (r >= rows) return;
    float sum = 0;
#pragma unroll 8
    for (int c = threadIdx.x % 32; c < cols; c += 32) sum += matrix[r * cols + c] * x[c];
    y[r] = warp_sum(sum);
}

// Warp per row.
LAUNCHER(matvecAnyOrder) { matvec_warps<<<EACH(32 * (int)a[3])>>>(a[0], a[1], a[2], a[3], a[4]); }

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

// A row has at most 1,024 elements.
__global__ void softmax_in_registers(const float* in, float* out, int rows, int cols) {
    int r = thread_x() / 32, lane = threadIdx.x % 32;
    if (r >= rows) return;
    float v[32], most = -INFINITY, sum = 0;
#pragma unroll
    for (int e = 0; e < 32; e++) v[e] = e * 32 + lane < cols ? in[r * cols + e * 32 + lane] : -INFINITY;
#pragma unroll
    for (int e = 0; e < 32; e++) most = fmaxf(most, v[e]);
    for (int d = 16; d; d /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, d));
#pragma unroll
    for (int e = 0; e < 32; e++) sum += v[e] = expf(v[e] - most);
    sum = warp_sum(sum);
#pragma unroll
    for (int e = 0; e < 32; e++)
        if (e * 32 + lane < cols) out[r * cols + e * 32 + lane] = v[e] / sum;
}

// Warp per row, kept in registers.
LAUNCHER(softmaxAnyOrder) { softmax_in_registers<<<up(a[2], 4), 128, 0, stream>>>(a[0], a[1], a[2], a[3]); }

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

// ---- thin: as matmul, with few columns

__global__ void thin_plain(const float* a, const float* b, float* c, int rows, int inner, int cols) {
    int i = thread_x() / cols, j = thread_x() % cols;
    if (i >= rows) return;
    float sum = 0;
    for (int k = 0; k < inner; k++) sum += a[i * inner + k] * b[k * cols + j];
    c[i * cols + j] = sum;
}

// Thread per output.
LAUNCHER(thinPlain) { thin_plain<<<EACH((int)a[3] * (int)a[5])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// ---- batch: a, b, c, count, n

__global__ void batch_plain(const float* a, const float* b, float* c, int count, int n) {
    int e = thread_x(), row = e / n, j = e % n, first = row / n * n * n;
    if (e >= count * n * n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[first + k * n + j];
    c[e] = sum;
}

// Thread per output.
LAUNCHER(batchPlain) {
    int count = a[3], n = a[4];
    batch_plain<<<EACH(count * n * n)>>>(a[0], a[1], a[2], count, n);
}

// ---- transposed: a, b, c, rows, inner, cols

__global__ void transposed_plain(const double* a, const double* b, double* c, int rows, int inner, int cols) {
    int j = thread_x(), i = thread_y();
    if (i >= rows || j >= cols) return;
    double sum = 0;
    for (int k = 0; k < inner; k++) sum += a[i * inner + k] * b[j * inner + k];
    c[i * cols + j] = sum;
}

__global__ void __launch_bounds__(256, 2)
    transposed_tiled(const double* a, const double* b, double* c, int rows, int inner, int cols) {
    tiled_contraction<64, 64, 4, 4, true>(
        rows, cols, inner, [=](int i, int k) { return a[i * inner + k]; },
        [=](int k, int j) { return b[j * inner + k]; }, [](double sum, double x, double y) { return sum + x * y; },
        [=](int i, int j, double sum) { c[i * cols + j] = sum; });
}

// Thread per output.
LAUNCHER(transposedPlain) { transposed_plain<<<EACH_2D(a[5], a[3])>>>(a[0], a[1], a[2], a[3], a[4], a[5]); }

// 64 x 64 shared tiles, 4 x 4 per thread.
LAUNCHER(transposedTuned) {
    transposed_tiled<<<dim3(up(a[5], 64), up(a[3], 64)), 256, 0, stream>>>(a[0], a[1], a[2], a[3], a[4], a[5]);
}

// ---- forces: bodies, forces, softening, count

__global__ void forces_plain(const float4* bodies, float3* forces, float softening, int count) {
    int i = thread_x();
    if (i >= count) return;
    float4 self = bodies[i];
    float x = 0, y = 0, z = 0;
    for (int j = 0; j < count; j++) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float square = dx * dx + dy * dy + dz * dz + softening, pull = other.w / (square * sqrtf(square));
        x += dx * pull, y += dy * pull, z += dz * pull;
    }
    forces[i] = {x * self.w, y * self.w, z * self.w};
}

// Thread per body.
LAUNCHER(forcesPlain) { forces_plain<<<EACH(a[3])>>>(a[0], a[1], a[2], a[3]); }

// ---- columns: matrix, sums, rows, cols

__global__ void columns_plain(const float* matrix, float* sums, int rows, int cols) {
    int c = thread_x();
    if (c >= cols) return;
    float sum = 0;
    for (int r = 0; r < rows; r++) sum += matrix[r * cols + c];
    sums[c] = sum;
}

__global__ void columns_piped(const float* matrix, float* sums, int rows, int cols) {
    float sum = piped_sum<16, 256, 256, false>(cols, rows, [=](int c, int r) { return matrix[r * cols + c]; });
    if (int c = blockIdx.x * 16 + threadIdx.x; threadIdx.x < 16 && c < cols) sums[c] = sum;
}

// Thread per column.
LAUNCHER(columnsPlain) { columns_plain<<<EACH(a[3])>>>(a[0], a[1], a[2], a[3]); }

// One warp adds 16 columns, 8 warps stage them.
LAUNCHER(columnsTuned) { columns_piped<<<up(a[3], 16), 32 + 256, 0, stream>>>(a[0], a[1], a[2], a[3]); }

// ---- long: as matvec, with few long rows

__global__ void long_pieces(const float* matrix, const float* x, float* y, int cols) {
    float sum = 0;
#pragma unroll 8
    for (int c = thread_x(); c < cols; c += gridDim.x * 256) sum += matrix[blockIdx.y * cols + c] * x[c];
    add_to(y + blockIdx.y, sum);
}

// Thread per row.
LAUNCHER(longPlain) { matvecPlain(a); }

// One thread adds a row, 8 warps stage it.
LAUNCHER(longTuned) { matvec_piped<1, 2048, 256><<<(int)a[3], 32 + 256, 0, stream>>>(a[0], a[1], a[2], a[3], a[4]); }

// 32 blocks per row.
LAUNCHER(longAnyOrder) {
    int rows = a[3];
    cudaMemsetAsync((float*)a[2], 0, 4 * rows, stream);
    long_pieces<<<dim3(32, rows), 256, 0, stream>>>(a[0], a[1], a[2], a[4]);
}

// ---- argmax: scores, winners, rows, cols

template <int Lanes> __global__ void argmax(const int* scores, int* winners, int rows, int cols) {
    int r = thread_x() / Lanes, best = 0, highest = INT_MIN;
    if (r >= rows) return;
#pragma unroll 8
    for (int c = threadIdx.x % Lanes; c < cols; c += Lanes)
        if (int score = scores[r * cols + c]; score > highest) best = c, highest = score;
    for (int d = Lanes / 2; d; d /= 2) {
        int c = __shfl_xor_sync(~0u, best, d), score = __shfl_xor_sync(~0u, highest, d);
        if (score > highest || (score == highest && c < best)) best = c, highest = score;
    }
    winners[r] = best;
}

// Thread per row.
LAUNCHER(argmaxPlain) { argmax<1><<<EACH(a[2])>>>(a[0], a[1], a[2], a[3]); }

// Warp per row.
LAUNCHER(argmaxTuned) { argmax<32><<<EACH(32 * (int)a[2])>>>(a[0], a[1], a[2], a[3]); }

// ---- transpose: source, target, rows, cols

__global__ void transpose_plain(const float* source, float* target, int rows, int cols) {
    if (int r = thread_x(), c = thread_y(); r < rows && c < cols) target[c * rows + r] = source[r * cols + c];
}

__global__ void transpose_tiled(const float* source, float* target, int rows, int cols) {
    __shared__ float tile[32][33];
    int r0 = blockIdx.y * 32, c0 = blockIdx.x * 32, x = threadIdx.x;
#pragma unroll
    for (int e = 0; e < 4; e++)
        if (int y = threadIdx.y + e * 8; r0 + y < rows && c0 + x < cols) tile[y][x] = source[(r0 + y) * cols + c0 + x];
    __syncthreads();
#pragma unroll
    for (int e = 0; e < 4; e++)
        if (int y = threadIdx.y + e * 8; c0 + y < cols && r0 + x < rows) target[(c0 + y) * rows + r0 + x] = tile[x][y];
}

// Thread per element, with the stores coalesced.
LAUNCHER(transposePlain) { transpose_plain<<<EACH_2D(a[2], a[3])>>>(a[0], a[1], a[2], a[3]); }

// 32 x 32 shared tiles.
LAUNCHER(transposeTuned) { transpose_tiled<<<EACH_2D(a[3], up(a[2], 4))>>>(a[0], a[1], a[2], a[3]); }

// ---- blur: source, target, width, height

__global__ void blur_plain(const byte* source, byte* target, int width, int height) {
    int x = thread_x(), y = thread_y(), sum[3] = {};
    if (x >= width || y >= height) return;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            for (int c = 0; c < 3; c++) sum[c] += source[(clamp(y + dy, height) * width + clamp(x + dx, width)) * 3 + c];
    for (int c = 0; c < 3; c++) target[(y * width + x) * 3 + c] = sum[c] / 9;
}

// Thread per pixel.
LAUNCHER(blurPlain) { blur_plain<<<EACH_2D(a[2], a[3])>>>(a[0], a[1], a[2], a[3]); }

// ---- torus: u, next, width, height, alpha

__global__ void torus_plain(const float* u, float* next, int width, int height, float alpha) {
    int x = thread_x(), y = thread_y();
    if (x >= width || y >= height) return;
    auto at = [=](int x, int y) { return u[y * width + x]; };
    float around = at(x ? x - 1 : width - 1, y) + at(x + 1 < width ? x + 1 : 0, y) + at(x, y ? y - 1 : height - 1) +
                   at(x, y + 1 < height ? y + 1 : 0);
    next[y * width + x] = at(x, y) + alpha * (around - 4 * at(x, y));
}

// Thread per point.
LAUNCHER(torusPlain) { torus_plain<<<EACH_2D(a[2], a[3])>>>(a[0], a[1], a[2], a[3], a[4]); }
