// The loop nests by NVIDIA's libraries, in fp32: cuBLAS uses no TF32 unless it is asked to. The arguments are those of
// nests.cu. A call that fails leaves a wrong result, which the harness reports.
#include <cublas_v2.h>
#include <cusparse.h>

#include "launch.cuh"

static const float one = 1, zero = 0;

static cublasHandle_t blas() {
    static cublasHandle_t handle;
    if (!handle) cublasCreate(&handle), cublasSetStream(handle, stream);
    return handle;
}

// cuBLAS has columns contiguous, so it sees each of our matrices transposed.
LAUNCHER(matmulLibrary) {
    int rows = a[3], inner = a[4], cols = a[5];
    float *left = a[0], *right = a[1], *product = a[2];
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, cols, rows, inner, &one, right, cols, left, inner, &zero, product, cols);
}

LAUNCHER(thinLibrary) { matmulLibrary(a); }

LAUNCHER(matvecLibrary) {
    int rows = a[3], cols = a[4];
    float *matrix = a[0], *x = a[1], *y = a[2];
    cublasSgemv(blas(), CUBLAS_OP_T, cols, rows, &one, matrix, cols, x, 1, &zero, y, 1);
}

// The matrix, the vectors and the work space of one sparse product.
struct SparseProduct {
    cusparseHandle_t handle;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x, y;
    void* space = nullptr;

    explicit SparseProduct(Arguments a) {
        int rows = a[5], entries = a[6];
        cusparseCreate(&handle);
        cusparseSetStream(handle, stream);
        cusparseCreateCsr(&matrix, rows, rows, entries, (int*)a[0], (int*)a[1], (float*)a[2], CUSPARSE_INDEX_32I,
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
        cusparseCreateDnVec(&x, rows, (float*)a[3], CUDA_R_32F);
        cusparseCreateDnVec(&y, rows, (float*)a[4], CUDA_R_32F);
        size_t bytes = 0;
        call(cusparseSpMV_bufferSize, &bytes);
        cudaMalloc(&space, bytes);
    }

    ~SparseProduct() {
        cudaFree(space);
        cusparseDestroyDnVec(x), cusparseDestroyDnVec(y), cusparseDestroySpMat(matrix), cusparseDestroy(handle);
    }

    template <class Function, class Last> void call(Function function, Last last) {
        function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, x, &zero, y, CUDA_R_32F,
                 CUSPARSE_SPMV_ALG_DEFAULT, last);
    }
};

LAUNCHER(spmvLibrary) {
    auto product = keep<SparseProduct*>([&] { return new SparseProduct(a); }, [](SparseProduct* p) { delete p; });
    product->call(cusparseSpMV, product->space);
}
