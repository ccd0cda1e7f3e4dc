// The stand-in for cuBLASLt: cublasLtMatmul on column-major f32 and bf16, with strided batches, a bias and a ReLU.
#include <vector>

#include "standin.h"

namespace standin {
namespace {

enum Status { ok = 0, uninitialized = 1, allocation_failed = 3, invalid = 7, execution_failed = 13, unsupported = 15 };

// Values from NVIDIA's headers. cuda/internal/nvidia/constants.go has their real names.
enum { real_32f = 0, real_16bf = 14, compute_32f = 68, compute_tf32 = 77 };
enum { epilogue_default = 1, epilogue_relu = 2, epilogue_bias = 4 };
enum { reduce_in_f32 = 2, reduce_anyhow = 7 };
enum { layout_batch = 5, layout_stride = 6 };
enum { matmul_transpose_a = 3, matmul_transpose_b = 4, matmul_epilogue = 7, matmul_bias = 8 };
enum { prefer_workspace = 1, prefer_reductions = 3, prefer_align_a = 5, prefer_align_d = 8 };

struct Layout {
    int type;
    int64_t rows, columns, lead, stride = 0;
    int32_t batch = 1;

    size_t size() const { return type == real_32f ? 4 : 2; }
    size_t bytes() const { return size() * ((batch - 1) * stride + (columns - 1) * lead + rows); }
};

struct Operation {
    int compute;
    int32_t transposed[2] = {0, 0};
    uint32_t epilogue = epilogue_default;
    const void* bias = nullptr;
    bool has_run = false;  // its code is loaded when it first runs
};

struct Preference {
    uint64_t workspace = 0;
    uint32_t reductions = reduce_anyhow, align[4] = {256, 256, 256, 256};
};

// A cublasLtMatmulHeuristicResult_t. The algorithm needs all the workspace and alignment that the preference allowed.
constexpr uint64_t chosen = 0x616c676f;  // "algo": marks one that the heuristic gave
struct Heuristic {
    uint64_t mark;
    Preference needs;
    char rest_of_algorithm[56 - sizeof(Preference)];
    size_t workspace;
    int state, rest[5];
};

template <class T> int set(T& field, const void* value, size_t bytes) {
    if (bytes != sizeof field) return refuse(invalid, "an attribute of %zu bytes is given %zu", sizeof field, bytes);
    return memcpy(&field, value, bytes), ok;
}

int check_shapes(const Operation& op, const Layout& a, const Layout& b, const Layout& c, const Layout& d) {
    for (const Layout* m : {&a, &b, &c, &d}) {
        if (m->lead < m->rows)
            return refuse(invalid, "a leading dimension of %ld is below the %ld rows", m->lead, m->rows);
        if (m->batch != d.batch || m->batch < 1 || m->stride < 0) return refuse(invalid, "the batches do not agree");
    }
    bool ta = op.transposed[0], tb = op.transposed[1];
    if ((ta ? a.columns : a.rows) != d.rows || (tb ? b.rows : b.columns) != d.columns ||
        (ta ? a.rows : a.columns) != (tb ? b.columns : b.rows) || c.rows != d.rows || c.columns != d.columns)
        return refuse(invalid, "the matrices' sizes do not agree");
    if (d.batch > 1 && d.stride == 0) return refuse(invalid, "a batch's results overlap");
    if (a.type != b.type || c.type != d.type || (a.type == real_32f ? d.type != real_32f : op.compute != compute_32f))
        return refuse(unsupported, "cublasLtMatmul does not take these types together");
    const bool known =
        op.epilogue == epilogue_default || (op.epilogue && !(op.epilogue & ~(epilogue_relu | epilogue_bias)));
    if (!known || (op.epilogue & epilogue_bias && !op.bias)) return refuse(invalid, "a bad epilogue");
    return ok;
}

// STANDIN_REFUSE says which products have no algorithm: "all", the "unaligned", or the "picky" ones, which insist on
// f32 partial sums.
bool has_algorithm(const Layout& a, const Layout& b, const Layout& d, const Preference& preference) {
    bool aligned = true;
    for (const Layout* m : {&a, &b, &d}) aligned &= m->lead * m->size() % 16 == 0;
    for (uint32_t bytes : preference.align) aligned &= bytes >= 16;
    return !setting_is("STANDIN_REFUSE", "all") && !(setting_is("STANDIN_REFUSE", "unaligned") && !aligned) &&
           !(setting_is("STANDIN_REFUSE", "picky") && preference.reductions == reduce_in_f32);
}

float load(const void* from, int type, int64_t i) {
    if (type == real_32f) return static_cast<const float*>(from)[i];
    return __builtin_bit_cast(float, uint32_t(static_cast<const uint16_t*>(from)[i]) << 16);
}

void store(void* to, int type, int64_t i, float x) {
    uint32_t bits = __builtin_bit_cast(uint32_t, x);
    if (type == real_32f) static_cast<float*>(to)[i] = x;
    else static_cast<uint16_t*>(to)[i] = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

struct Product : Work {
    Operation op;
    Layout a, b, c, d;
    const void *in_a, *in_b, *in_c;
    void *out, *workspace;
    size_t workspace_bytes;
    float alpha, beta;

    // Gives one matrix of a batch as dense floats, transposed if asked, and rounded to tf32 if the product is.
    std::vector<float> pack(const void* from, const Layout& m, bool transposed, int batch) const {
        std::vector<float> packed(m.rows * m.columns);
        for (int64_t j = 0; j < m.columns; j++)
            for (int64_t i = 0; i < m.rows; i++) {
                float x = load(from, m.type, batch * m.stride + j * m.lead + i);
                if (op.compute == compute_tf32 && x == x)
                    x = __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, x) + 0x1000) & 0xffffe000);
                packed[transposed ? i * m.columns + j : j * m.rows + i] = x;
            }
        return packed;
    }

    int run() override {
        // The real library overwrites its workspace. Spoiling both ends is enough to show an overlap.
        size_t ends = workspace_bytes < 4096 ? workspace_bytes : 4096;
        memset(workspace, garbage, ends);
        memset(static_cast<char*>(workspace) + workspace_bytes - ends, garbage, ends);
        int64_t rows = d.rows, depth = op.transposed[0] ? a.rows : a.columns;
        for (int batch = 0; batch < d.batch; batch++) {
            std::vector<float> left = pack(in_a, a, op.transposed[0], batch),
                               right = pack(in_b, b, op.transposed[1], batch);
            for (int64_t j = 0; j < d.columns; j++) {
                std::vector<float> sums(rows);
                for (int64_t k = 0; k < depth; k++) {
                    float factor = right[j * depth + k];
                    for (int64_t i = 0; i < rows; i++) sums[i] = __builtin_fmaf(left[k * rows + i], factor, sums[i]);
                }
                for (int64_t i = 0; i < rows; i++) {
                    float x = alpha * sums[i];
                    if (beta != 0) x += beta * load(in_c, c.type, batch * c.stride + j * c.lead + i);
                    if (op.epilogue & epilogue_bias) x += load(op.bias, d.type, i);
                    if (op.epilogue & epilogue_relu && x < 0) x = 0;
                    store(out, d.type, batch * d.stride + j * d.lead + i, x);
                }
            }
        }
        return success;
    }
};

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 120901; }
const char* cublasLtGetStatusString(int) { return "the stand-in refuses it"; }

int cublasLtCreate(char** handle) {
    if (!context_is_current()) return refuse(uninitialized, "cublasLtCreate has no current context");
    if (!take_library_memory()) return refuse(allocation_failed, "cublasLtCreate cannot allocate");
    return *handle = new char, ok;
}
int cublasLtDestroy(char* handle) { return delete handle, ok; }

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns, int64_t lead) {
    if ((type != real_32f && type != real_16bf) || !rows || !columns) return refuse(invalid, "a bad matrix layout");
    return *layout = new Layout{type, int64_t(rows), int64_t(columns), lead}, ok;
}
int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t bytes) {
    if (attribute == layout_batch) return set(layout->batch, value, bytes);
    return attribute == layout_stride ? set(layout->stride, value, bytes) : unsupported;
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, ok; }

int cublasLtMatmulDescCreate(Operation** op, int compute, int scale) {
    if ((compute != compute_32f && compute != compute_tf32) || scale != real_32f) return unsupported;
    return *op = new Operation{compute}, ok;
}
int cublasLtMatmulDescSetAttribute(Operation* op, int attribute, const void* value, size_t bytes) {
    if (attribute == matmul_transpose_a || attribute == matmul_transpose_b)
        return set(op->transposed[attribute - matmul_transpose_a], value, bytes);
    if (attribute == matmul_epilogue) return set(op->epilogue, value, bytes);
    return attribute == matmul_bias ? set(op->bias, value, bytes) : unsupported;
}
int cublasLtMatmulDescDestroy(Operation* op) { return delete op, ok; }

int cublasLtMatmulPreferenceCreate(Preference** preference) { return *preference = new Preference, ok; }
int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t bytes) {
    if (attribute >= prefer_align_a && attribute <= prefer_align_d)
        return set(preference->align[attribute - prefer_align_a], value, bytes);
    if (attribute == prefer_workspace) return set(preference->workspace, value, bytes);
    return attribute == prefer_reductions ? set(preference->reductions, value, bytes) : unsupported;
}
int cublasLtMatmulPreferenceDestroy(Preference* preference) { return delete preference, ok; }

int cublasLtMatmulAlgoGetHeuristic(char* handle, Operation* op, Layout* a, Layout* b, Layout* c, Layout* d,
                                   Preference* preference, int wanted, Heuristic* results, int* found) {
    if (!handle || !context_is_current())
        return refuse(uninitialized, "the heuristic has no handle or no current context");
    if (wanted < 1) return invalid;
    if (int status = check_shapes(*op, *a, *b, *c, *d)) return status;
    if (a->type == real_16bf && arch() < 80) return unsupported;
    if (!has_algorithm(*a, *b, *d, *preference)) return *found = 0, ok;
    *results = {chosen, *preference, {}, preference->workspace, ok, {}};
    return *found = 1, ok;
}

int cublasLtMatmul(char* handle, Operation* op, const float* alpha, const void* in_a, Layout* a,
                   const void* in_b, Layout* b, const float* beta, const void* in_c, Layout* c, void* out, Layout* d,
                   const Heuristic* algorithm, void* workspace, size_t workspace_bytes, void* stream) {
    if (!handle || !context_is_current())
        return refuse(uninitialized, "cublasLtMatmul has no handle or no current context");
    if (int status = check_shapes(*op, *a, *b, *c, *d)) return status;
    if (!algorithm || algorithm->mark != chosen)
        return refuse(invalid, "the algorithm is not one that the heuristic gave");
    if (uintptr_t(workspace) % 256 || workspace_bytes < algorithm->needs.workspace ||
        !on_device(workspace, workspace_bytes))
        return refuse(invalid, "the workspace is misaligned, too small or not on the device");
    if (in_c == out && (c->lead != d->lead || c->stride != d->stride))
        return refuse(invalid, "C is D, with another layout");
    const void* pointers[] = {in_a, in_b, in_c, out};
    const Layout* layouts[] = {a, b, c, d};
    for (int i = 0; i < 4; i++) {
        if (uintptr_t(pointers[i]) % algorithm->needs.align[i])
            return refuse(unsupported, "%c is less aligned than was promised", 'A' + i);
        if (!on_device(pointers[i], layouts[i]->bytes()))
            return refuse(invalid, "%c reaches outside the allocation", 'A' + i);
    }
    if (out == in_a || out == in_b) return refuse(invalid, "D is also a factor");
    if (op->epilogue & epilogue_bias && (uintptr_t(op->bias) % 16 || !on_device(op->bias, d->rows * d->size())))
        return refuse(invalid, "the bias is misaligned or not on the device");
    if (!op->has_run && in_capture())
        return refuse(execution_failed, "a product first runs during a capture, where its code cannot be loaded");
    op->has_run = true;

    auto product = new Product;
    product->op = *op, product->a = *a, product->b = *b, product->c = *c, product->d = *d;
    product->in_a = in_a, product->in_b = in_b, product->in_c = in_c, product->out = out;
    product->workspace = workspace, product->workspace_bytes = workspace_bytes;
    product->alpha = *alpha, product->beta = *beta;
    return enqueue(stream, product) ? execution_failed : ok;
}

}  // extern "C"
}  // namespace standin
