package nvidia

// Each comment is the constant's name in NVIDIA's headers, against which a test checks it.
const (
	outOfMemory = 2   // CUDA_ERROR_OUT_OF_MEMORY
	noDevice    = 100 // CUDA_ERROR_NO_DEVICE

	capabilityMajor    = 75 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	capabilityMinor    = 76 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	maxDynamicShared   = 8  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
	streamNonBlocking  = 1  // CU_STREAM_NON_BLOCKING
	eventDefault       = 0  // CU_EVENT_DEFAULT
	eventDisableTiming = 2  // CU_EVENT_DISABLE_TIMING
	captureThreadLocal = 1  // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL

	realF32     = 0  // CUDA_R_32F
	realBF16    = 14 // CUDA_R_16BF
	computeF32  = 68 // CUBLAS_COMPUTE_32F
	computeTF32 = 77 // CUBLAS_COMPUTE_32F_FAST_TF32
	transpose   = 1  // CUBLAS_OP_T

	layoutBatchCount  = 5 // CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
	layoutBatchStride = 6 // CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
	matmulTransposeA  = 3 // CUBLASLT_MATMUL_DESC_TRANSA
	matmulTransposeB  = 4 // CUBLASLT_MATMUL_DESC_TRANSB
	matmulEpilogue    = 7 // CUBLASLT_MATMUL_DESC_EPILOGUE
	matmulBias        = 8 // CUBLASLT_MATMUL_DESC_BIAS_POINTER
	epilogueBias      = 4 // CUBLASLT_EPILOGUE_BIAS
	epilogueRelu      = 2 // CUBLASLT_EPILOGUE_RELU
	epilogueReluBias  = 6 // CUBLASLT_EPILOGUE_RELU_BIAS
	preferWorkspace   = 1 // CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
	preferReductions  = 3 // CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK
	preferAlignA      = 5 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
	preferAlignB      = 6 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
	preferAlignC      = 7 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
	preferAlignD      = 8 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
	reduceInF32       = 2 // CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
	reduceAnyhow      = 7 // CUBLASLT_REDUCTION_SCHEME_MASK

	blasInvalid      = 7  // CUBLAS_STATUS_INVALID_VALUE
	blasArchMismatch = 8  // CUBLAS_STATUS_ARCH_MISMATCH
	blasUnsupported  = 15 // CUBLAS_STATUS_NOT_SUPPORTED
)

// heuristic is a cublasLtMatmulHeuristicResult_t.
type heuristic struct {
	Algo          [8]uint64
	WorkspaceSize uint64
	State         int32
	WavesCount    float32
	Reserved      [4]int32
}
