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
