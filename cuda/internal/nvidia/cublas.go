package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"tc/internal/ir/gemm"
	"tc/internal/ir/tensor"
)

// Signatures that several of cuBLASLt's functions share, or that are too long for the table below.
type (
	// A setter sets an attribute of a descriptor.
	setter = func(descriptor uintptr, attribute int32, value unsafe.Pointer, bytes int) int32

	layoutFunc    = func(layout *uintptr, element int32, rows, columns, lead int) int32
	heuristicFunc = func(
		handle, operation, a, b, c, d, preference uintptr, wanted int32, results *heuristic, found *int32,
	) int32
)

// blasFunctions are the functions of cuBLASLt that tc calls. bind fills them in.
type blasFunctions struct {
	Version      func() int           `c:"cublasLtGetVersion"`
	StatusString func(int32) string   `c:"cublasLtGetStatusString"`
	Create       func(*uintptr) int32 `c:"cublasLtCreate"`
	Destroy      func(uintptr) int32  `c:"cublasLtDestroy"`

	NewLayout     layoutFunc          `c:"cublasLtMatrixLayoutCreate"`
	SetLayout     setter              `c:"cublasLtMatrixLayoutSetAttribute"`
	DestroyLayout func(uintptr) int32 `c:"cublasLtMatrixLayoutDestroy"`

	NewOperation     func(operation *uintptr, compute, scale int32) int32 `c:"cublasLtMatmulDescCreate"`
	SetOperation     setter                                               `c:"cublasLtMatmulDescSetAttribute"`
	DestroyOperation func(uintptr) int32                                  `c:"cublasLtMatmulDescDestroy"`

	NewPreference     func(*uintptr) int32 `c:"cublasLtMatmulPreferenceCreate"`
	SetPreference     setter               `c:"cublasLtMatmulPreferenceSetAttribute"`
	DestroyPreference func(uintptr) int32  `c:"cublasLtMatmulPreferenceDestroy"`

	Heuristic heuristicFunc `c:"cublasLtMatmulAlgoGetHeuristic"`

	Matmul func(handle, operation uintptr, alpha *float32, a Pointer, aLayout uintptr, b Pointer, bLayout uintptr,
		beta *float32, c Pointer, cLayout uintptr, d Pointer, dLayout uintptr,
		algorithm *[8]uint64, workspace Pointer, workspaceBytes int, s Stream) int32 `c:"cublasLtMatmul"`
}

// Blas is the library cuBLASLt.
type Blas struct {
	Path, Version string

	c blasFunctions
}

// OpenBlas loads a cuBLASLt that works with a driver of the given version, or any if the version is 0.
func OpenBlas(driver Version) (b *Blas, err error) {
	b = &Blas{}
	cublas := library{title: "cuBLAS", file: "libcublasLt", conda: "libcublas", pip: "nvidia-cublas"}
	if b.Path, err = cublas.open(driver, &b.c); err != nil {
		return nil, err
	}
	version := b.c.Version()
	b.Version = fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)
	return b, nil
}

func (b *Blas) check(status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s (cuBLAS status %d)", b.c.StatusString(status), status)
}

// A Multiplier runs matrix products, in a workspace of one size. Its methods need a current context.
type Multiplier struct {
	*Blas
	handle         uintptr
	workspaceBytes int
	destructors    []func()
}

// NewMultiplier makes a Multiplier in the current context.
func (b *Blas) NewMultiplier(workspaceBytes int) (*Multiplier, error) {
	m := &Multiplier{Blas: b, workspaceBytes: workspaceBytes}
	return m, m.own(b.c.Create(&m.handle), &m.handle, b.c.Destroy)
}

// own checks the status of the call that made a descriptor. If that succeeded, Close will destroy the descriptor.
func (m *Multiplier) own(status int32, descriptor *uintptr, destroy func(uintptr) int32) error {
	if status == 0 {
		m.destructors = append(m.destructors, func() { destroy(*descriptor) })
	}
	return m.check(status)
}

// Close frees the multiplier and its products.
func (m *Multiplier) Close() {
	for _, destroy := range slices.Backward(m.destructors) {
		destroy()
	}
}

// set sets an attribute to a value, whose Go type must have the size that cuBLAS expects.
func set[T any](setter setter, descriptor uintptr, attribute int32, value T) int32 {
	return setter(descriptor, attribute, unsafe.Pointer(&value), int(unsafe.Sizeof(value)))
}

// A Product is a gemm.Call with the algorithm chosen for it.
type Product struct {
	by                 *Multiplier
	gemm               *gemm.Call
	operation, a, b, d uintptr
	chosen             heuristic
}

// ErrNoAlgorithm says that cuBLAS cannot do a product on this GPU.
var ErrNoAlgorithm = errors.New("cuBLAS has no algorithm for it")

// Prepare chooses an algorithm from the description alone, with no address and no timing, so that
// every launch under every budget sums in the same order.
func (m *Multiplier) Prepare(g *gemm.Call) (*Product, error) {
	p := &Product{by: m, gemm: g}
	compute := int32(computeF32)
	if g.TF32 {
		compute = computeTF32
	}
	var preference uintptr
	if err := cmp.Or(
		m.own(m.c.NewOperation(&p.operation, compute, realF32), &p.operation, m.c.DestroyOperation),
		m.own(m.c.NewPreference(&preference), &preference, m.c.DestroyPreference),
		m.layout(&p.a, g.A, g.M, g.K, g.Batch),
		m.layout(&p.b, g.B, g.K, g.N, g.Batch),
		m.layout(&p.d, g.D, g.M, g.N, g.Batch),
	); err != nil {
		return nil, err
	}

	statuses := []int32{
		set(m.c.SetPreference, preference, preferWorkspace, uint64(m.workspaceBytes)),
		set(m.c.SetPreference, preference, preferAlignA, uint32(g.A.Align)),
		set(m.c.SetPreference, preference, preferAlignB, uint32(g.B.Align)),
		set(m.c.SetPreference, preference, preferAlignC, uint32(g.D.Align)),
		set(m.c.SetPreference, preference, preferAlignD, uint32(g.D.Align)),
	}
	if g.A.Transposed {
		statuses = append(statuses, set(m.c.SetOperation, p.operation, matmulTransposeA, int32(transpose)))
	}
	if g.B.Transposed {
		statuses = append(statuses, set(m.c.SetOperation, p.operation, matmulTransposeB, int32(transpose)))
	}
	if g.Bias != gemm.None {
		// The heuristic uses the bias's pointer only for its alignment, so it gets a dummy with the least there may be.
		statuses = append(statuses, set(m.c.SetOperation, p.operation, matmulBias, Pointer(gemm.BiasAlign)))
	}
	if epilogue := epilogueOf(g); epilogue != 0 {
		statuses = append(statuses, set(m.c.SetOperation, p.operation, matmulEpilogue, epilogue))
	}
	if err := m.check(cmp.Or(statuses...)); err != nil {
		return nil, err
	}
	return p, p.choose(preference)
}

func epilogueOf(g *gemm.Call) uint32 {
	switch {
	case g.Relu && g.Bias != gemm.None:
		return epilogueReluBias
	case g.Relu:
		return epilogueRelu
	case g.Bias != gemm.None:
		return epilogueBias
	}
	return 0
}

// choose asks first for an algorithm that keeps split sums in f32, and then for any. Each of
// cuBLAS's ways to add up split sums has a fixed order.
func (p *Product) choose(preference uintptr) error {
	m := p.by
	for _, reductions := range []uint32{reduceInF32, reduceAnyhow} {
		if err := m.check(set(m.c.SetPreference, preference, preferReductions, reductions)); err != nil {
			return err
		}
		var found int32
		status := m.c.Heuristic(m.handle, p.operation, p.a, p.b, p.d, p.d, preference, 1, &p.chosen, &found)
		switch status {
		case 0:
			if found > 0 && p.chosen.State == 0 {
				return nil
			}
		case blasInvalid, blasArchMismatch, blasUnsupported: // other ways of saying that there is none
		default:
			return m.check(status)
		}
	}
	return ErrNoAlgorithm
}

// layout makes the descriptor of a matrix. rows and columns are its sizes after any transposition.
func (m *Multiplier) layout(layout *uintptr, matrix gemm.Matrix, rows, columns, batch int) error {
	if matrix.Transposed {
		rows, columns = columns, rows
	}
	element := int32(realF32)
	if matrix.DType == tensor.BF16 {
		element = realBF16
	}
	err := m.own(m.c.NewLayout(layout, element, rows, columns, matrix.Lead), layout, m.c.DestroyLayout)
	if err != nil || batch == 1 {
		return err
	}
	return m.check(cmp.Or(set(m.c.SetLayout, *layout, layoutBatchCount, int32(batch)),
		set(m.c.SetLayout, *layout, layoutBatchStride, int64(matrix.Stride))))
}

// Run queues the product on a stream, with a launch's arguments.
func (p *Product) Run(s Stream, arguments []uint64, workspace Pointer) error {
	m, g := p.by, p.gemm
	a, b, d := Pointer(arguments[g.A.Argument]), Pointer(arguments[g.B.Argument]), Pointer(arguments[g.D.Argument])
	c, alpha, beta := d, float32(1), float32(0)
	if g.C != gemm.None {
		c, beta = Pointer(arguments[g.C]), 1
	}
	if g.Bias != gemm.None {
		if err := m.check(set(m.c.SetOperation, p.operation, matmulBias, arguments[g.Bias])); err != nil {
			return err
		}
	}
	return m.check(m.c.Matmul(m.handle, p.operation, &alpha, a, p.a, b, p.b, &beta, c, p.d, d, p.d,
		&p.chosen.Algo, workspace, m.workspaceBytes, s))
}
