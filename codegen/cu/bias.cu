// cuBLAS wants an aligned bias of its result's type, so it gets a copy in the workspace.
template <int N, class From, class To>
__device__ __forceinline__ void convert(const From* from, To* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    if constexpr (sizeof(From) > sizeof(To)) to[i] = narrow(from[i]);
    else if constexpr (sizeof(From) < sizeof(To)) to[i] = widen(from[i]);
    else to[i] = from[i];
}
