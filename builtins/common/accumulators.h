Merges the partial results of all the threads of a kernel, whose blocks have 256.

//: hyb::merge_blocks [device sync]
//: needs: hyb::team_memory hyb::merge_team __syncthreads_or
namespace hyb {
// The last block to finish stores the result in `states[0]`, and sets the `unsigned` in `states[1]`, which starts as 0.
// Each block has one of the states after those, and `warps` has room for 8.
template <class State, class Merge>
static __forceinline__ __device__ void merge_blocks(State* states, State* warps, State own, State none, Merge merge) {
    unsigned* done = (unsigned*)&states[1];
    meet_team();
    own = merge_team(own, warps, merge);
    if (gridDim.x > 1) {
        bool is_last = false;
        if (threadIdx.x == 0) {
            states[2 + blockIdx.x] = own;
            is_last = is_last_part(done, gridDim.x);
        }
        if (!__syncthreads_or(is_last)) return;
        own = none;
        for (unsigned block = threadIdx.x; block < gridDim.x; block += 256) own = merge(own, states[2 + block]);
        own = merge_team(own, warps, merge);
    }
    if (threadIdx.x == 0) states[0] = own, *done = 1;
}
}
