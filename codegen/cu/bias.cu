// cuBLAS wants a bias of its result's type, so it gets a copy in the workspace.
template <int N>
__device__ __forceinline__ void convert(const float* from, bf16* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) to[i] = narrow(from[i]);
}

template <int N>
__device__ __forceinline__ void convert(const bf16* from, float* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) to[i] = widen(from[i]);
}
