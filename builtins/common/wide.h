//: hyb::load_wide hyb::store_wide [device]
namespace hyb {
// Count neighbouring elements in one access. On the GPU the address must be aligned to all of them.
template <int Count, class T> struct
#ifdef __CUDACC__
    alignas(Count * sizeof(T))
#endif
        wide {
    T element[Count];
};
template <int Count, class T> static inline __device__ void load_wide(const T* from, T* elements) {
    wide<Count, T> all = *(const wide<Count, T>*)from;
    for (int i = 0; i < Count; i++) elements[i] = all.element[i];
}
template <int Count, class T> static inline __device__ void store_wide(T* to, const T* elements) {
    wide<Count, T> all;
    for (int i = 0; i < Count; i++) all.element[i] = elements[i];
    *(wide<Count, T>*)to = all;
}
}

//: hyb::warp_is_aligned hyb::assume_aligned [device pure]
namespace hyb {
// To 16 bytes, in all the threads that ask together. If they went both ways, each way would wait for the other.
template <class... T> static inline __device__ bool warp_is_aligned(T*... addresses) {
    const bool is_aligned = ((size_t)addresses | ...) % 16 == 0;
#ifdef __CUDA_ARCH__
    return __all_sync(__activemask(), is_aligned);
#else
    return is_aligned;
#endif
}
template <class T> static inline __device__ T* assume_aligned(T* address) {
#if defined __CUDA_ARCH__ || defined __GNUC__
    return (T*)__builtin_assume_aligned(address, 16);
#else
    return address;
#endif
}
}
