// The hand-written CUDA that the twelve kernels are measured against.
//
// A "plain" kernel is the literal twin of what a C# user writes: a grid-stride loop with no __restrict__. A "tuned" one
// is a better kernel, or a library. Harness/ owns the data, chooses each launch's geometry and checks the results.

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>

#include <cstdint>

#include "launch.cuh"

#define GRID_STRIDE(i, n, axis)                                              \
    for (int i = threadIdx.axis + blockIdx.axis * blockDim.axis; i < (n);    \
         i += (int)(blockDim.axis * gridDim.axis))

// The tuned kernels assume 16-byte aligned arrays whose lengths are multiples of their vector width.

__global__ void addPlain(float* c, const float* a, const float* b, int n) {
    GRID_STRIDE(i, n, x) c[i] = a[i] + b[i];
}

__global__ void addTuned(float4* __restrict__ c, const float4* __restrict__ a,
                         const float4* __restrict__ b, int n4) {
    GRID_STRIDE(i, n4, x) {
        float4 u = a[i], v = b[i];
        c[i] = make_float4(u.x + v.x, u.y + v.y, u.z + v.z, u.w + v.w);
    }
}

struct Particle { float x, y, z, vx, vy, vz; };

__global__ void particlesPlain(Particle* p, float dt, int n) {
    GRID_STRIDE(i, n, x) {
        p[i].x += p[i].vx * dt;
        p[i].y += p[i].vy * dt;
        p[i].z += p[i].vz * dt;
    }
}

__device__ inline int sobelPixel(const uint8_t* in, int x, int y, int w, int h) {
    if (x == 0 || y == 0 || x == w - 1 || y == h - 1) return 0;
    int p = y * w + x;
    int tl = in[p - w - 1], t = in[p - w], tr = in[p - w + 1], l = in[p - 1], r = in[p + 1];
    int bl = in[p + w - 1], b = in[p + w], br = in[p + w + 1];
    int gx = tl + 2 * l + bl - tr - 2 * r - br, gy = tl + 2 * t + tr - bl - 2 * b - br;
    int magnitude = (int)sqrt((double)(gx * gx + gy * gy));  // C#: (int)Math.Sqrt(...)
    return magnitude > 255 ? 255 : magnitude;
}

__global__ void sobelPlain(uint8_t* out, const uint8_t* in, int w, int h) {
    GRID_STRIDE(y, h, y) GRID_STRIDE(x, w, x) out[y * w + x] = (uint8_t)sobelPixel(in, x, y, w, h);
}

// Sixteen pixels per thread. In this range a float square root truncates to the same integer.
__global__ void sobelTuned(uint8_t* __restrict__ out, const uint8_t* __restrict__ in, int w, int h) {
    GRID_STRIDE(y, h, y) GRID_STRIDE(chunk, w / 16, x) {
        int x0 = chunk * 16;
        uint32_t result[4] = {};
        if (y > 0 && y < h - 1) {
            int v[3][18];
#pragma unroll
            for (int row = 0; row < 3; row++) {
                const uint8_t* line = in + (y + row - 1) * w + x0;
                uint4 q = *(const uint4*)line;
                uint32_t words[4] = {q.x, q.y, q.z, q.w};
                v[row][0] = x0 > 0 ? line[-1] : 0;
                v[row][17] = x0 + 16 < w ? line[16] : 0;
#pragma unroll
                for (int k = 0; k < 16; k++) v[row][k + 1] = words[k / 4] >> (k % 4 * 8) & 255;
            }
            auto smooth = [&](int k) { return v[0][k] + 2 * v[1][k] + v[2][k]; };
            auto slope = [&](int k) { return v[0][k] - v[2][k]; };
#pragma unroll
            for (int k = 0; k < 16; k++) {
                int gx = smooth(k) - smooth(k + 2), gy = slope(k) + 2 * slope(k + 1) + slope(k + 2);
                float square = min(gx * gx + gy * gy, 255 * 255) + 0.5f;  // + 0.5 absorbs rsqrtf's error
                result[k / 4] |= (uint32_t)(square * rsqrtf(square)) << (k % 4 * 8);
            }
            if (x0 == 0) result[0] &= 0xFFFFFF00;
            if (x0 + 16 == w) result[3] &= 0x00FFFFFF;
        }
        *(uint4*)(out + y * w + x0) = make_uint4(result[0], result[1], result[2], result[3]);
    }
}

__global__ void sumPlain(int* result, const int* a, int n) {
    extern __shared__ int cache[];
    int t = threadIdx.x, sum = 0;
    GRID_STRIDE(i, n, x) sum += a[i];
    cache[t] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half != 0; half >>= 1) {
        if (t < half) cache[t] += cache[t + half];
        __syncthreads();
    }
    if (t == 0) atomicAdd(result, cache[0]);
}

__global__ void countPlain(int* count, const float* a, int n) {
    GRID_STRIDE(i, n, x) if (a[i] > 0) atomicAdd(count, 1);
}

__global__ void countTuned(int* count, const float4* __restrict__ a, int n4) {
    int mine = 0;
    GRID_STRIDE(i, n4, x) {
        float4 v = a[i];
        mine += (v.x > 0) + (v.y > 0) + (v.z > 0) + (v.w > 0);
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) mine += __shfl_down_sync(~0u, mine, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(count, mine);
}

__global__ void histogramPlain(int* bins, const uint8_t* a, int n) {
    GRID_STRIDE(i, n, x) atomicAdd(&bins[a[i]], 1);
}

// FIXED_TILE = 0 reads the tile size from blockDim at run time.
template <int FIXED_TILE> __global__ void matmul(float* c, const float* a, const float* b, int n) {
    extern __shared__ float tiles[];
    int size = FIXED_TILE ? FIXED_TILE : blockDim.x, tx = threadIdx.x, ty = threadIdx.y;
    float *tileA = tiles, *tileB = tiles + size * size;
    for (int by = blockIdx.y; by < n / size; by += (int)gridDim.y)
        for (int bx = blockIdx.x; bx < n / size; bx += (int)gridDim.x) {
            int row = by * size + ty, column = bx * size + tx;
            float sum = 0;
            for (int t = 0; t < n / size; t++) {
                tileA[ty * size + tx] = a[row * n + t * size + tx];
                tileB[ty * size + tx] = b[(t * size + ty) * n + column];
                __syncthreads();
                for (int k = 0; k < size; k++) sum += tileA[ty * size + k] * tileB[k * size + tx];
                __syncthreads();
            }
            c[row * n + column] = sum;
        }
}

// Arithmetic is in T. exp, log and sqrt are computed in M: with T = float, M = double is C#'s
// (float)Math.Exp(x) and M = float is MathF.Exp(x).
template <class M, class T> __device__ T normalCdf(T d) {
    T k = 1 / (1 + 0.2316419f * fabs(d));
    T tail = 0.39894228f * (T)exp((M)(-0.5f * d * d)) *
             (k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f)))));
    return d > 0 ? 1 - tail : tail;
}

template <class M, class T> __device__ void price(T& call, T& put, T stock, T strike, T years) {
    const T rate = 0.02f, volatility = 0.3f;
    T spread = volatility * (T)sqrt((M)years);
    T d1 = ((T)log((M)(stock / strike)) + (rate + 0.5f * volatility * volatility) * years) / spread;
    T n1 = normalCdf<M>(d1), n2 = normalCdf<M>(d1 - spread);
    T discounted = strike * (T)exp((M)(-rate * years));
    call = stock * n1 - discounted * n2;
    put = discounted * (1 - n2) - stock * (1 - n1);
}

template <class M>
__global__ void optionsPlain(float* call, float* put, const float* stock, const float* strike,
                             const float* years, int n) {
    GRID_STRIDE(i, n, x) price<M>(call[i], put[i], stock[i], strike[i], years[i]);
}

__global__ void optionsTuned(float4* __restrict__ call, float4* __restrict__ put, const float4* __restrict__ stock,
                             const float4* __restrict__ strike, const float4* __restrict__ years, int n4) {
    GRID_STRIDE(i, n4, x) {
        float4 s = stock[i], k = strike[i], t = years[i], c, p;
        price<float>(c.x, p.x, s.x, k.x, t.x);
        price<float>(c.y, p.y, s.y, k.y, t.y);
        price<float>(c.z, p.z, s.z, k.z, t.z);
        price<float>(c.w, p.w, s.w, k.w, t.w);
        call[i] = c, put[i] = p;
    }
}

// Steps until |z| > 2, from z = (x, y) with `count` steps already taken.
__device__ inline int escapeTime(float cx, float cy, int limit, float x = 0, float y = 0, int count = 0) {
    while (count < limit && x * x + y * y <= 4) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
        count++;
    }
    return count;
}

__global__ void mandelbrotPlain(int* out, int n, float x0, float y0, float step, int limit) {
    GRID_STRIDE(row, n, y) GRID_STRIDE(column, n, x)
        out[row * n + column] = escapeTime(x0 + column * step, y0 + row * step, limit);
}

// Tests for escape every 16 steps, and repeats the batch that escaped one step at a time.
__global__ void mandelbrotTuned(int* out, int n, float x0, float y0, float step, int limit) {
    GRID_STRIDE(row, n, y) GRID_STRIDE(column, n, x) {
        float cx = x0 + column * step, cy = y0 + row * step, x = 0, y = 0;
        int count = 0;
        for (; count + 16 <= limit; count += 16) {
            float u = x, v = y;
#pragma unroll
            for (int k = 0; k < 16; k++) {
                float next = u * u - v * v + cx;
                v = 2 * u * v + cy;
                u = next;
            }
            if (!(u * u + v * v <= 4)) break;
            x = u, y = v;
        }
        out[row * n + column] = escapeTime(cx, cy, limit, x, y, count);
    }
}

// rsqrtf without its handling of subnormals, which the softening rules out.
__device__ inline float rsqrtNormal(float x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// FIXED_TILE = 0 is the plain version: it reads the tile size from blockDim at run time.
template <int FIXED_TILE> __global__ void nbody(float4* acceleration, const float4* body, float softening, int n) {
    extern __shared__ float4 tile[];
    int size = FIXED_TILE ? FIXED_TILE : blockDim.x, t = threadIdx.x, i = blockIdx.x * size + t;
    float4 me = body[i], sum = {};
    for (int first = 0; first < n; first += size) {
        tile[t] = body[first + t];
        __syncthreads();
        for (int k = 0; k < size; k++) {
            float4 other = tile[k];
            float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
            float square = dx * dx + dy * dy + dz * dz + softening;
            float inverse = FIXED_TILE ? rsqrtNormal(square) : rsqrtf(square);
            float pull = other.w * (inverse * inverse * inverse);
            sum.x += dx * pull, sum.y += dy * pull, sum.z += dz * pull;
        }
        __syncthreads();
    }
    acceleration[i] = sum;
}

__global__ void spmvPlain(float* y, const int* start, const int* column, const float* value, const float* x, int n) {
    GRID_STRIDE(row, n, x) {
        float sum = 0;
        for (int k = start[row]; k < start[row + 1]; k++) sum += value[k] * x[column[k]];
        y[row] = sum;
    }
}

// Eight lanes per row.
__global__ void spmvTuned(float* __restrict__ y, const int* __restrict__ start, const int* __restrict__ column,
                          const float* __restrict__ value, const float* __restrict__ x, int n) {
    GRID_STRIDE(i, 8 * n, x) {
        int row = i / 8, lane = i % 8;
        float sum = 0;
        for (int k = start[row] + lane; k < start[row + 1]; k += 8) sum += value[k] * x[column[k]];
        for (int lanes = 4; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes, 8);
        if (lane == 0) y[row] = sum;
    }
}

// CUB is asked for its scratch size in the first call, which is never timed.
template <class F> void withScratch(F call) {
    static size_t bytes = 0;
    if (!bytes) call(nullptr, bytes);
    call(scratch<char>(bytes), bytes);
}

LAUNCHER(sumCub) {
    int *result = a[0], *values = a[1], n = a[2];
    withScratch([&](void* memory, size_t& bytes) { cub::DeviceReduce::Sum(memory, bytes, values, result, n, stream); });
}

LAUNCHER(histogramCub) {
    int *bins = a[0], n = a[2];
    uint8_t* values = a[1];
    withScratch([&](void* memory, size_t& bytes) {
        cub::DeviceHistogram::HistogramEven(memory, bytes, values, bins, 257, 0, 256, n, stream);
    });
}

#define KERNEL(name) {#name, (const void*)name}

static const auto& known = kernels = {
    KERNEL(addPlain), KERNEL(addTuned), KERNEL(particlesPlain), KERNEL(sobelPlain), KERNEL(sobelTuned),
    KERNEL(sumPlain), KERNEL(countPlain), KERNEL(countTuned), KERNEL(histogramPlain),
    KERNEL(matmul<0>), KERNEL(matmul<16>), KERNEL(optionsPlain<double>), KERNEL(optionsPlain<float>),
    KERNEL(optionsTuned), KERNEL(mandelbrotPlain), KERNEL(mandelbrotTuned), KERNEL(nbody<0>), KERNEL(nbody<256>),
    KERNEL(spmvPlain), KERNEL(spmvTuned),
};
