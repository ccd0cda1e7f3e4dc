// gorgonia.org/cu calls five functions whose signatures CUDA 13 changed. The driver still exports
// the old ones, so with this folder first on the include path, -tags gorgonia builds on 13 too.
#pragma once
#include_next <cuda.h>

#if CUDA_VERSION >= 13000
#undef cuCtxCreate
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuGraphAddDependencies
#undef cuGraphGetEdges

#define cuCtxCreate cuCtxCreate_12
#define cuMemAdvise cuMemAdvise_12
#define cuMemPrefetchAsync cuMemPrefetchAsync_12
#define cuGraphAddDependencies cuGraphAddDependencies_12
#define cuGraphGetEdges cuGraphGetEdges_12

CUresult cuCtxCreate(CUcontext*, unsigned, CUdevice) __asm__("cuCtxCreate_v2");
CUresult cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice) __asm__("cuMemAdvise");
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream) __asm__("cuMemPrefetchAsync");
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode*, const CUgraphNode*, size_t)
    __asm__("cuGraphAddDependencies");
CUresult cuGraphGetEdges(CUgraph, CUgraphNode*, CUgraphNode*, size_t*) __asm__("cuGraphGetEdges");
#endif
