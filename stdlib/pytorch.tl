# PyTorch's operators, for the models that `pytorch.model` imports.
#
# torch.ops.aten.max.dim is the function aten_max_dim or, if there is none, aten_max. It gets its first argument by
# position and the rest by the names in PyTorch's schema, where `self` is `x`. Its defaults must be the schema's. An
# operator such as add_, which works in place, is computed as add. The importer casts each result to the element type
# that PyTorch gave it, and checks its shape.

import nn

# The operators that are the built-in function of the same name.
built_in = [
    "abs", "acos", "acosh", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "amax", "amin",
    "argmax", "argmin", "argsort", "asin", "asinh", "atan", "atan2", "atanh", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "ceil", "celu", "chunk", "clamp", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "copysign", "cos", "cosh", "cosine_similarity", "cumprod", "cumsum", "digamma", "erf", "erfc",
    "exp", "exp2", "expand", "expm1", "flatten", "flip", "floor", "frac", "gather", "gelu", "glu", "group_norm",
    "hardsigmoid", "hardswish", "hypot", "index_add", "isfinite", "isinf", "isnan", "leaky_relu", "lerp", "lgamma",
    "linear", "linspace", "log", "log10", "log1p", "log2", "log_softmax", "logaddexp", "logit", "logsumexp",
    "masked_fill", "matmul", "max_pool1d", "max_pool2d", "max_pool3d", "maximum", "mean", "minimum", "mish", "ones",
    "ones_like", "permute", "rand", "rand_like", "randint", "randn", "randn_like", "randperm", "reciprocal", "relu",
    "reshape", "rsqrt", "scatter_add", "scatter_reduce", "selu", "sigmoid", "sign", "silu", "sin", "sinc", "sinh",
    "softmax", "softplus", "sort", "sqrt", "square", "squeeze", "stack", "std", "sum", "tan", "tanh", "topk",
    "transpose", "tril", "triu", "trunc", "unbind", "unsqueeze", "var", "where", "xlogy", "zeros", "zeros_like",
]

# The operators whose results share their first argument's memory, so that a write to one changes the other.
views = [
    "as_strided", "broadcast_to", "chunk", "detach", "diagonal", "expand", "expand_as", "hsplit", "mH", "mT",
    "matrix_H", "moveaxis", "movedim", "narrow", "numpy_T", "permute", "real", "select", "slice", "split",
    "split_with_sizes", "swapaxes", "swapdims", "t", "tensor_split", "transpose", "unbind", "unfold", "unsafe_chunk",
    "unsafe_split", "vsplit",
]

# Those with a result for each of their `tensors`, which shares its memory. An einsum does so only if it has one tensor
# and sums nothing.
views_of_each = ["broadcast_tensors", "einsum", "meshgrid"]

# Those that keep the order of the elements, and share memory unless they must copy.
reshapes = [
    "_unsafe_view", "alias", "atleast_1d", "atleast_2d", "contiguous", "flatten", "ravel", "reshape", "reshape_as",
    "resize", "squeeze", "to", "type_as", "unflatten", "unsqueeze", "view", "view_as",
]

# Arguments that change no value, or only the result's type. A function gets one only if it declares it.
ignored = [
    "copy", "cudnn_enable", "cudnn_enabled", "device", "dtype", "generator", "half_to_float", "implicit", "layout",
    "memory_format", "non_blocking", "pin_memory", "sparse", "sparse_grad",
]

# The operators that draw random numbers whatever `training` is.
always_random = [
    "bernoulli", "exponential", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm", "uniform",
]

# One of an imported model's modules.
model Module {
    fn forward(x = none) {
        assert(false, "an imported model can be called only as a whole: export this part by itself")
    }
}

# Arithmetic

fn aten_add(x, other, alpha = 1) { return x + scaled(other, alpha) }
fn aten_sub(x, other, alpha = 1) { return x - scaled(other, alpha) }
fn aten_rsub(x, other, alpha = 1) { return other - scaled(x, alpha) }
fn aten_mul(x, other) { return x * other }
fn aten_neg(x) { return -x }
fn aten_pow(x, exponent) { return x ** exponent }
fn aten_true_divide(x, other) { return x / other }
fn aten_floor_divide(x, other) { return x // other }
fn aten_remainder(x, other) { return x % other }
fn aten_fmod(x, other) { return sign(x) * (abs(x) % abs(other)) }
fn aten_addcmul(x, tensor1, tensor2, value = 1) { return x + scaled(tensor1 * tensor2, value) }
fn aten_addcdiv(x, tensor1, tensor2, value = 1) { return x + scaled(tensor1 / tensor2, value) }
fn aten_clip(x, min = none, max = none) { return clamp(x, min, max) }
fn aten_clamp_min(x, min) { return where(x < min, min, x) }
fn aten_clamp_max(x, max) { return where(x > max, max, x) }
fn aten_round(x, decimals = 0) { return round(x) if decimals == 0 else round(x * 10.0 ** decimals) / 10.0 ** decimals }
fn aten_fmax(x, other) { return where(isnan(other) | (x >= other), x, other) }
fn aten_fmin(x, other) { return where(isnan(other) | (x <= other), x, other) }
fn aten_deg2rad(x) { return x * (pi / 180) }
fn aten_rad2deg(x) { return x * (180 / pi) }
fn aten_special_expit(x) { return sigmoid(x) }
fn aten_nan_to_num(x, nan = none, posinf = none, neginf = none) { return nan_to_num(x, nan or 0.0, posinf, neginf) }

fn aten_div(x, other, rounding_mode = none) {
    if rounding_mode == "trunc" {
        return trunc(x / other) if is_float(x) or is_float(other) else sign(x) * sign(other) * (abs(x) // abs(other))
    }
    return x // other if rounding_mode == "floor" else x / other
}

# Other names for the same operators.
aten_multiply, aten_divide, aten_subtract, aten_negative = aten_mul, aten_div, aten_sub, aten_neg
aten_float_power = aten_pow
fn aten_absolute(x) { return abs(x) }
fn aten_sgn(x) { return sign(x) }
fn aten_arccos(x) { return acos(x) }
fn aten_arcsin(x) { return asin(x) }
fn aten_arctan(x) { return atan(x) }
fn aten_arctan2(x, other) { return atan2(x, other) }
fn aten_special_erf(x) { return erf(x) }
fn aten_special_expm1(x) { return expm1(x) }
fn aten_special_log1p(x) { return log1p(x) }

# Comparisons and logic

fn aten_eq(x, other) { return x == other }
fn aten_ne(x, other) { return x != other }
fn aten_lt(x, other) { return x < other }
fn aten_le(x, other) { return x <= other }
fn aten_gt(x, other) { return x > other }
fn aten_ge(x, other) { return x >= other }
fn aten_isneginf(x) { return x == -inf }
fn aten_isposinf(x) { return x == inf }
fn aten_isin(elements, test_elements) { return aten_any(elements[..., none] == flatten(test_elements), -1) }
fn aten___and__(x, other) { return x & other }
fn aten___or__(x, other) { return x | other }
fn aten___xor__(x, other) { return aten_bitwise_xor(x, other) }
fn aten_bitwise_and(x, other) { return x & other }
fn aten_bitwise_or(x, other) { return x | other }
fn aten_bitwise_xor(x, other) { return (x | other) & ~(x & other) }
fn aten_bitwise_not(x) { return ~x }
fn aten_logical_and(x, other) { return bool(x) & bool(other) }
fn aten_logical_or(x, other) { return bool(x) | bool(other) }
fn aten_logical_xor(x, other) { return bool(x) != bool(other) }
fn aten_logical_not(x) { return ~bool(x) }

fn aten_isclose(x, other, rtol = 1e-5, atol = 1e-8, equal_nan = false) {
    close = (x == other) | (isfinite(x - other) & (abs(x - other) <= atol + rtol * abs(other)))
    return close | (isnan(x) & isnan(other)) if equal_nan else close
}

# Activations

fn aten_log_sigmoid(x) { return logsigmoid(x) }
fn aten_threshold(x, threshold, value) { return where(x <= threshold, value, x) }
fn aten_hardshrink(x, lambd = 0.5) { return where(abs(x) <= lambd, 0, x) }
fn aten_softshrink(x, lambd = 0.5) { return where(abs(x) <= lambd, 0, x - sign(x) * lambd) }
fn aten_prelu(x, weight) { return where(x > 0, x, x * reshape(weight, [-1] + [1] * (x.ndim - 2))) }
fn aten__softmax(x, dim) { return softmax(x, dim) }
fn aten__log_softmax(x, dim) { return log_softmax(x, dim) }
fn aten__safe_softmax(x, dim) { return hide_empty(x, aten_all(x == -inf, dim, true), dim) }

# Unlike `clamp`, these pass no gradient at a bound. A layer that starts from zeros is exactly there.
fn aten_hardtanh(x, min_val = -1, max_val = 1) { return where(x <= min_val, min_val, where(x >= max_val, max_val, x)) }
fn aten_relu6(x) { return aten_hardtanh(x, 0, 6) }

fn aten_elu(x, alpha = 1, scale = 1, input_scale = 1) {
    return scaled(where(x > 0, x, alpha * expm1(scaled(where(x > 0, 0, x), input_scale))), scale)
}

# Reductions

fn aten_any(x, dim = none, keepdim = false) { return x if dim == [] else sum(bool(x), dim, keepdim) > 0 }
fn aten_all(x, dim = none, keepdim = false) { return x if dim == [] else sum(~bool(x), dim, keepdim) == 0 }
fn aten_count_nonzero(x, dim = none) { return sum(bool(x), dim) }
fn aten_max_default(x) { return amax(x) }
fn aten_min_default(x) { return amin(x) }
fn aten_max_other(x, other) { return maximum(x, other) }
fn aten_min_other(x, other) { return minimum(x, other) }
fn aten_max_dim(x, dim, keepdim = false) { return chosen(x, dim, argmax(x, dim, true), keepdim) }
fn aten_min_dim(x, dim, keepdim = false) { return chosen(x, dim, argmin(x, dim, true), keepdim) }
fn aten_norm(x, p = 2, dim = none, keepdim = false) { return aten_linalg_vector_norm(x, p, dim, keepdim) }
fn aten_trace(x) { return sum(aten_diagonal(x)) }
fn aten_nansum(x, dim = none, keepdim = false) { return sum(where(isnan(x), 0, x), dim, keepdim) }
fn aten_nanmean(x, dim = none, keepdim = false) { return aten_nansum(x, dim, keepdim) / sum(~isnan(x), dim, keepdim) }
fn aten_aminmax(x, dim = none, keepdim = false) { return amin(x, dim, keepdim), amax(x, dim, keepdim) }

fn aten_kthvalue(x, k, dim = -1, keepdim = false) {
    return chosen(x, dim, aten_narrow(argsort(x, dim), dim, k - 1, 1), keepdim)
}

# The lower of two middle values, or the first NaN.
fn aten_median_dim(x, dim, keepdim = false) {
    middle = aten_kthvalue(x, (x.shape[dim] + 1) // 2, dim, true)[1]
    return chosen(x, dim, where(aten_any(isnan(x), dim, true), argmax(i32(isnan(x)), dim, true), middle), keepdim)
}

fn aten_var_mean(x, dim = none, unbiased = true, keepdim = false, correction = none) {
    return var(x, dim, unbiased, keepdim, correction), mean(x, dim, keepdim)
}

fn aten_std_mean(x, dim = none, unbiased = true, keepdim = false, correction = none) {
    return std(x, dim, unbiased, keepdim, correction), mean(x, dim, keepdim)
}

fn aten_prod(x, dim = none, keepdim = false) {
    if dim == none {
        return cumprod(flatten(x))[-1]
    }
    last = aten_narrow(cumprod(x, dim), dim, -1, 1)
    return last if keepdim else squeeze(last, dim)
}

fn aten_linalg_vector_norm(x, ord = 2, dim = none, keepdim = false) {
    if ord == 0 {
        return sum(x != 0, dim, keepdim)
    }
    if ord == -inf {
        return amin(abs(x), dim, keepdim)
    }
    return norm(x, ord, dim, keepdim) if ord > 0 else sum(abs(x) ** ord, dim, keepdim) ** (1 / ord)
}

fn aten_linalg_norm_default(x, ord = none, dim = none, keepdim = false) {
    assert(ord == none or len(dim or x.shape) == 1, "linalg.norm of a matrix is supported only without `ord`")
    return aten_linalg_vector_norm(x, 2 if ord == none else ord, dim, keepdim)
}

fn aten_linalg_norm_ord_str(x, ord, dim = none, keepdim = false) {
    assert(ord == "fro", "linalg.norm with the order " + ord + " is not supported")
    return norm(x, 2, dim, keepdim)
}

fn aten_diff(x, n = 1, dim = -1, prepend = none, append = none) {
    y = cat([part for part in [prepend, x, append] if part != none], dim)
    for i in range(n) {
        y = aten_slice(y, dim, 1) - aten_slice(y, dim, 0, -1)
    }
    return y
}

# Products and distances

fn aten_mm(x, mat2) { return x @ mat2 }
fn aten_bmm(x, mat2) { return x @ mat2 }
fn aten_mv(x, vec) { return x @ vec }
fn aten_dot(x, tensor) { return x @ tensor }
fn aten_vdot(x, other) { return x @ other }
fn aten_linalg_matmul(x, other) { return x @ other }
fn aten_linalg_vecdot(x, y, dim = -1) { return sum(x * y, dim) }
fn aten_inner(x, other) { return x * other if x.ndim * other.ndim == 0 else aten_tensordot(x, other, [-1], [-1]) }
fn aten_addmv(x, mat, vec, beta = 1, alpha = 1) { return aten_addmm(x, mat, vec, beta, alpha) }
fn aten_dist(x, other, p = 2) { return aten_norm(x - other, p) }
fn aten_outer(x, vec2) { return x[:, none] * vec2[none] }
fn aten_einsum(equation, tensors, path = none) { return einsum(equation, tensors) }
fn aten_baddbmm(x, batch1, batch2, beta = 1, alpha = 1) { return aten_addmm(x, batch1, batch2, beta, alpha) }

fn aten_bilinear(x, input2, weight, bias = none) {
    return affine(einsum("...i,oij,...j->...o", x, weight, input2), bias)
}

fn aten_tensordot(x, other, dims_self, dims_other) {
    n = len(dims_self)
    left, right = aten_movedim(x, dims_self, range(-n, 0)), aten_movedim(other, dims_other, range(n))
    kept, shared = left.shape[:x.ndim - n], count(zeros(right.shape[:n]))
    return reshape(reshape(left, -1, shared) @ reshape(right, shared, -1), kept + right.shape[n:])
}

fn aten_linalg_cross(x, other, dim = -1) {
    return roll(x, -1, dim) * roll(other, 1, dim) - roll(x, 1, dim) * roll(other, -1, dim)
}

fn aten_cross(x, other, dim = none) {
    return aten_linalg_cross(x, other, [i for i, n in enumerate(x.shape) if n == 3][0] if dim == none else dim)
}

fn aten_cdist(x, x2, p = 2, compute_mode = none) { return aten_norm(x[..., none, :] - x2[..., none, :, :], p, -1) }
fn aten__cdist_forward(x, x2, p, compute_mode) { return aten_cdist(x, x2, p) }
fn aten__pdist_forward(x, p = 2) { return aten_pdist(x, p) }

fn aten_pairwise_distance(x, x2, p = 2, eps = 1e-6, keepdim = false) { return aten_norm(x - x2 + eps, p, -1, keepdim) }

fn aten_addmm(x, mat1, mat2, beta = 1, alpha = 1) {
    if beta == 1 and alpha == 1 and mat2.ndim == 2 and x.shape == mat2.shape[1:] {
        return linear(mat1, mat2.T, x)
    }
    return affine(scaled(mat1 @ mat2, alpha), none if beta == 0 else scaled(x, beta))
}

fn aten__trilinear(x, i2, i3, expand1, expand2, expand3, sumdim, unroll_dim = 1) {
    product = 1
    for factor, axes in [[x, expand1], [i2, expand2], [i3, expand3]] {
        for axis in axes {
            factor = unsqueeze(factor, axis)
        }
        product = product * factor
    }
    return sum(product, sumdim)
}

fn aten_pdist(x, p = 2) {
    n = x.shape[0]
    return aten_norm(cat([x[i:i + 1] - x[i + 1:] for i in range(n)]), p, -1)
}

# Shapes

fn aten_alias(x) { return x }
fn aten_clone(x) { return x }
fn aten_contiguous(x) { return x }
fn aten_lift_fresh_copy(x) { return x }
fn aten_to(x, other = none) { return x }
fn aten__to_copy(x) { return x }
fn aten_type_as(x, other) { return x }
fn aten_detach(x) { return detach(x) }
fn aten_copy(x, src) { return broadcast(src, x.shape) }
fn aten_view_default(x, size) { return reshape(x, size) }
fn aten__unsafe_view(x, size) { return reshape(x, size) }
fn aten_resize(x, size) { return reshape(x, size) }
fn aten_view_as(x, other) { return reshape(x, other.shape) }
fn aten_reshape_as(x, other) { return reshape(x, other.shape) }
fn aten_ravel(x) { return flatten(x) }
fn aten_unflatten(x, dim, sizes) { return reshape(x, x.shape[:dim] + sizes + x.shape[dim % x.ndim + 1:]) }
fn aten_expand_as(x, other) { return expand(x, other.shape) }
fn aten_broadcast_to(x, size) { return expand(x, size) }
fn aten_t(x) { return aten_numpy_T(x) }
fn aten_numpy_T(x) { return permute(x, reversed(range(x.ndim))) }
fn aten_mT(x) { return x.T }
fn aten_mH(x) { return x.T }
fn aten_matrix_H(x) { return aten_numpy_T(x) }
fn aten_real(x) { return x }
fn aten_fliplr(x) { return flip(x, 1) }
fn aten_flipud(x) { return flip(x, 0) }
fn aten_atleast_1d_default(x) { return x if x.ndim >= 1 else reshape(x, [1]) }
fn aten_atleast_2d_default(x) { return x if x.ndim >= 2 else reshape(x, 1, -1) }
fn aten_hsplit(x, sections = none, indices = none) { return aten_tensor_split(x, sections, indices, int(x.ndim > 1)) }
fn aten_vsplit(x, sections = none, indices = none) { return aten_tensor_split(x, sections, indices) }
fn aten_column_stack(tensors) { return cat([x if x.ndim > 1 else reshape(x, -1, 1) for x in tensors], 1) }
fn aten_swapaxes(x, axis0, axis1) { return transpose(x, axis0, axis1) }
fn aten_swapdims(x, dim0, dim1) { return transpose(x, dim0, dim1) }
fn aten_moveaxis(x, source, destination) { return aten_movedim(x, source, destination) }
fn aten_select(x, dim, index) { return squeeze(aten_narrow(x, dim, index, 1), dim) }
fn aten_split(x, split_size, dim = 0) { return split(x, split_size, dim) }
fn aten_split_with_sizes(x, split_sizes, dim = 0) { return split(x, split_sizes, dim) }
fn aten_unsafe_split(x, split_size, dim = 0) { return split(x, split_size, dim) }
fn aten_unsafe_chunk(x, chunks, dim = 0) { return chunk(x, chunks, dim) }
fn aten_concat(tensors, dim = 0) { return aten_cat(tensors, dim) }
fn aten_concatenate(tensors, dim = 0) { return aten_cat(tensors, dim) }
fn aten_hstack(tensors) { return aten_cat(tensors, min(tensors[0].ndim - 1, 1)) }
fn aten_vstack(tensors) { return cat([x if x.ndim > 1 else reshape(x, 1, -1) for x in tensors]) }
fn aten_roll(x, shifts, dims = []) { return roll(x, shifts, dims or none) }
fn aten_tile(x, dims) { return aten_repeat(x, [1] * (x.ndim - len(dims)) + dims) }

fn aten_repeat_interleave_self_int(x, repeats, dim = none, output_size = none) {
    return repeat_interleave(x, repeats, dim)
}

# A vector without elements joins a tensor of any shape.
fn aten_cat(tensors, dim = 0) { return cat([x for x in tensors if x.shape != [0]] or tensors, dim) }

fn aten_slice(x, dim = 0, start = none, end = none, step = 1) {
    axis = dim % x.ndim
    if axis == x.ndim - 1 {
        return x[..., start:end:step]
    }
    if axis <= 2 {
        return x[start:end:step] if axis == 0 else x[:, start:end:step] if axis == 1 else x[:, :, start:end:step]
    }
    return transpose(transpose(x, 0, axis)[start:end:step], 0, axis)
}

fn aten_narrow(x, dim, start, length) {
    first = start + x.shape[dim] if start < 0 else start
    return aten_slice(x, dim, first, first + length)
}

fn aten_tensor_split(x, sections = none, indices = none, dim = 0) {
    size = x.shape[dim]
    cuts = indices or [i * (size // sections) + min(i, size % sections) for i in range(1, sections or 1)]
    return [aten_slice(x, dim, start, end) for start, end in zip([0] + cuts, cuts + [size])]
}

fn aten_movedim(x, source, destination) {
    sources, targets = [[axis % x.ndim for axis in listed(axes)] for axes in [source, destination]]
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place in range(x.ndim) {
        order = order[:place] + [axis for axis, target in zip(sources, targets) if target == place] + order[place:]
    }
    return permute(x, order)
}

fn aten_repeat(x, repeats) {
    pairs = zip(repeats, [1] * (len(repeats) - x.ndim) + x.shape)
    spread = reshape(x, [n for times, size in pairs for n in [1, size]])
    return reshape(expand(spread, [n for pair in pairs for n in pair]), [times * size for times, size in pairs])
}

fn aten_broadcast_tensors(tensors) {
    shape = sum([zeros(x.shape) for x in tensors]).shape
    return [expand(x, shape) for x in tensors]
}

fn aten_meshgrid(tensors, indexing = "ij") {
    n = len(tensors)
    grids = aten_broadcast_tensors([reshape(x, [-1] + [1] * (n - 1 - i)) for i, x in enumerate(tensors)])
    return [transpose(grid, 0, 1) for grid in grids] if indexing == "xy" and n > 1 else grids
}

fn aten_diagonal(x, offset = 0, dim1 = 0, dim2 = 1) {
    y = aten_movedim(x, [dim1, dim2], [-2, -1])[..., max(-offset, 0):, max(offset, 0):]
    n = min(y.shape[-2:])
    return flatten(y[..., :n, :n], -2)[..., ::n + 1]
}

fn aten_diag_embed(x, offset = 0, dim1 = -2, dim2 = -1) {
    n = x.shape[-1]
    square = where(bool(eye(n)), x[..., none], 0)
    above, below = max(offset, 0), max(-offset, 0)
    return aten_movedim(pad(square, [above, below, below, above]), [-2, -1], [dim1, dim2])
}

fn aten_diag(x, diagonal = 0) { return aten_diag_embed(x, diagonal) if x.ndim == 1 else aten_diagonal(x, diagonal) }

fn aten_unfold(x, dimension, size, step) {
    return stack([aten_slice(x, dimension, i, x.shape[dimension] - size + i + 1, step) for i in range(size)], -1)
}

fn aten_as_strided(x, size, stride, storage_offset = none) {
    offsets = full([], storage_offset or 0, i32)
    for n, apart in zip(size, stride) {
        offsets = offsets[..., none] + arange(n) * apart
    }
    return flatten(x)[offsets]
}

fn aten_pixel_shuffle(x, upscale_factor) {
    return rearrange(x, "... (c i j) h w -> ... c (h i) (w j)", i = upscale_factor, j = upscale_factor)
}

fn aten_pixel_unshuffle(x, downscale_factor) {
    return rearrange(x, "... c (h i) (w j) -> ... (c i j) h w", i = downscale_factor, j = downscale_factor)
}

fn aten_channel_shuffle(x, groups) { return rearrange(x, "n (g c) ... -> n (c g) ...", g = groups) }

# Padding

fn aten_pad(x, pad, mode = "constant", value = none) { return padded(x, pad, mode, value) }
fn aten_constant_pad_nd(x, pad, value = 0) { return padded(x, pad, "constant", value) }
fn aten_reflection_pad1d(x, padding) { return pad(x, padding, "reflect") }
fn aten_reflection_pad2d(x, padding) { return pad(x, padding, "reflect") }
fn aten_reflection_pad3d(x, padding) { return pad(x, padding, "reflect") }
fn aten_replication_pad1d(x, padding) { return pad(x, padding, "replicate") }
fn aten_replication_pad2d(x, padding) { return pad(x, padding, "replicate") }
fn aten_replication_pad3d(x, padding) { return pad(x, padding, "replicate") }

# Lookups and writes

fn aten_index(x, indices) { return subscript(x, indices) }
fn aten__unsafe_index(x, indices) { return subscript(x, indices) }
fn aten_index_select(x, dim, index) { return subscript(x, [none] * (dim % x.ndim) + [flatten(index)]) }
fn aten_take(x, index) { return subscript(flatten(x), [index]) }
fn aten_one_hot(x, num_classes) { return one_hot(x, num_classes) }
fn aten_select_scatter(x, src, dim, index) { return undo_select(x, src, dim, index) }
fn aten_index_copy(x, dim, index, source) { return aten_index_put(x, [none] * (dim % x.ndim) + [index], source) }
fn aten_index_fill(x, dim, index, value) { return aten_index_copy(x, dim, index, value) }

fn aten_take_along_dim(x, indices, dim = none) {
    if dim == none {
        return flatten(x)[flatten(indices)]
    }
    joint = [max(a, b) for a, b in zip(x.shape, indices.shape)]
    return gather(expand(x, resized(joint, dim, -1)), dim, expand(indices, resized(joint, dim, -1)))
}

fn aten_embedding(weight, indices, padding_idx = -1, scale_grad_by_freq = false) {
    assert(not scale_grad_by_freq, "an embedding's `scale_grad_by_freq` is not supported")
    rows = weight[indices]
    return rows if padding_idx < 0 else where((indices == padding_idx)[..., none], detach(rows), rows)
}

fn aten_embedding_bag(weight, indices, offsets, scale_grad_by_freq = false, mode = 0, per_sample_weights = none,
                      include_last_offset = false, padding_idx = none) {
    rows = aten_embedding(weight, indices, -1, scale_grad_by_freq)
    rows = rows if per_sample_weights == none else rows * per_sample_weights[:, none]
    bags = offsets.shape[0] - int(include_last_offset)
    # One bag more takes the padding, and what follows the last offset.
    bag = sum(arange(indices.shape[0])[:, none] >= offsets[none], 1) - 1
    bag = bag if padding_idx == none else where(indices == padding_idx, bags, bag)
    empty = zeros(bags + 1, weight.shape[1])
    folded = scatter_reduce(empty, 0, expand(bag[:, none], rows.shape), rows, ["sum", "mean", "amax"][mode], false)
    return folded[:bags], none, none, none
}

fn aten__embedding_bag(weight, indices, offsets, scale_grad_by_freq = false, mode = 0, per_sample_weights = none,
                       include_last_offset = false, padding_idx = -1) {
    return aten_embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, per_sample_weights,
                              include_last_offset, padding_idx)
}

fn aten_index_put(x, indices, values, accumulate = false) {
    mask = indices[-1]
    if mask != none and mask.dtype == bool and len([index for index in indices if index != none]) == 1 {
        rest = x.ndim - (len(indices) - 1) - mask.ndim
        assert(count(values) == 1 or tensor(values).ndim <= rest,
               "x[mask] = values needs the same values for each place of the mask: use torch.where")
        same = reshape(values, []) if count(values) == 1 else values
        return where(reshape(mask, mask.shape + [1] * rest), x + same if accumulate else same, x)
    }
    at = subscript(places(x), indices)
    if accumulate {
        return reshape(index_add(flatten(x), 0, flatten(at), flatten(broadcast(values, at.shape))), x.shape)
    }
    return put(x, at, values)
}

fn aten_scatter(x, dim, index, src = none, value = none) {
    # Of the values for one place, the last wins.
    order = expand(reshape(arange(index.shape[dim]), resized([1] * x.ndim, dim, -1)), index.shape)
    last = scatter_reduce(full(x.shape, -1, i32), dim, index, order, "amax")
    if src == none {
        return where(last < 0, x, value)
    }
    amounts = [n for a, b in reversed(zip(resized(x.shape, dim, src.shape[dim]), src.shape)) for n in [0, a - b]]
    return where(last < 0, x, gather(pad(src, amounts), dim, maximum(last, 0)))
}

fn aten_masked_scatter(x, mask, source) {
    taken = flatten(aten_broadcast_tensors([mask, x])[0])
    values = flatten(source)[where(taken, cumsum(i32(taken)) - 1, 0)]
    return where(mask, reshape(values, aten_broadcast_tensors([mask, x])[0].shape), x)
}

fn aten_slice_scatter(x, src, dim = 0, start = none, end = none, step = 1) {
    return undo_slice(x, src, dim, start, end, step)
}

fn aten_diagonal_scatter(x, src, offset = 0, dim1 = 0, dim2 = 1) {
    return put(x, aten_diagonal(places(x), offset, dim1, dim2), src)
}

fn aten_as_strided_scatter(x, src, size, stride, storage_offset = none) {
    return put(x, aten_as_strided(places(x), size, stride, storage_offset), src)
}

fn aten_fill_diagonal(x, fill_value) {
    assert(x.ndim == 2, "fill_diagonal_ is supported only on a matrix")
    return where(bool(eye(x.shape[0], x.shape[1])), fill_value, x)
}

fn aten_searchsorted_Tensor(sorted_sequence, x, out_int32 = false, right = false, side = none) {
    rows = sorted_sequence if sorted_sequence.ndim == 1 else sorted_sequence[..., none, :]
    return aten_bucketize(x, rows, out_int32, right or side == "right")
}

fn aten_bucketize(x, boundaries, out_int32 = false, right = false) {
    return sum(boundaries <= x[..., none] if right else boundaries < x[..., none], -1)
}

# Making tensors. One that PyTorch leaves uninitialised is zeros.

fn aten_empty(size) { return zeros(size) }
fn aten_empty_strided(size, stride) { return zeros(size) }
fn aten_empty_permuted(size, physical_layout) { return zeros(size) }
fn aten_empty_like(x) { return zeros_like(x) }
fn aten_zero(x) { return zeros_like(x) }
fn aten_new_empty(x, size) { return zeros(size) }
fn aten_new_zeros(x, size) { return zeros(size) }
fn aten_new_ones(x, size) { return ones(size) }
fn aten_new_full(x, size, fill_value, dtype = none) { return aten_full(size, fill_value, dtype or x.dtype) }
fn aten_full(size, fill_value, dtype = none) { return broadcast(tensor(fill_value, dtype), size) }
fn aten_full_like(x, fill_value, dtype = none) { return aten_full(x.shape, fill_value, dtype or x.dtype) }
fn aten_fill(x, value) { return aten_full_like(x, value) }
fn aten_scalar_tensor(s, dtype = none) { return tensor(s, dtype or f32) }
fn aten_arange(start, end = none, step = 1) { return arange(start, end, step) }
fn aten_logspace(start, end, steps, base = 10.0) { return base ** linspace(start, end, steps) }
fn aten_eye(n, m = none) { return eye(n, m) }

# Random numbers. Dropout is on only if it was so in the export, and `training` is true.

fn aten_bernoulli_default(x) { return rand(x.shape) < x }
fn aten_bernoulli(x, p = 0.5) { return rand(x.shape) < p }
fn aten_uniform(x, from = 0, to = 1) { return from + (to - from) * rand(x.shape) }
fn aten_normal_default(x, mean = 0, std = 1) { return mean + std * randn(x.shape) }
fn aten_normal_Tensor_float(mean, std = 1) { return detach(mean) + std * randn(mean.shape) }
fn aten_normal_Tensor_Tensor(mean, std) { return detach(mean + std * randn((mean + std).shape)) }
fn aten_exponential(x, lambd = 1) { return -log1p(-maximum(rand(x.shape), 2 ** -25.0)) / lambd }
fn aten_randint_like(x, low = 0, high = none) { return randint(low, high, x.shape) }
fn aten_dropout(x, p, train) { return dropout(x, p) if train else x }

# Without replacement, each class waits for a time that is exponential at its own rate. The first are drawn.
fn aten_multinomial(x, num_samples, replacement = false) {
    if replacement {
        return categorical(expand(log(x)[..., none, :], x.shape[:-1] + [num_samples, -1]))
    }
    return topk(x / aten_exponential(x), num_samples)[1]
}

fn aten_feature_dropout(x, p, train) {
    return x * dropout(ones(x.shape[:2] + [1] * (x.ndim - 2)), p) if train else x
}

fn aten_native_dropout(x, p, train) {
    factors = aten_dropout(ones_like(x), p, train != false)
    return x * factors, factors != 0
}

# Norms

fn aten_layer_norm(x, normalized_shape, weight = none, bias = none, eps = 1e-5) {
    joined = flatten(x, -len(normalized_shape))
    return reshape(layer_norm(joined, nn.flat(weight), nn.flat(bias), eps), x.shape)
}

fn aten_rms_norm(x, normalized_shape, weight = none, eps = none) {
    joined = flatten(x, -len(normalized_shape))
    return reshape(rms_norm(joined, nn.flat(weight), 2 ** -23.0 if eps == none else eps), x.shape)
}

# A `dim` of -1 stands for one norm of the whole.
fn aten__weight_norm(v, g, dim = 0) {
    axes = [axis for axis in range(v.ndim) if dim == -1 or axis != dim % v.ndim]
    return v * (g / (norm(v, 2, axes, true) if axes else abs(v)))
}

fn aten_native_layer_norm(x, normalized_shape, weight, bias, eps) {
    axes = range(x.ndim - len(normalized_shape), x.ndim)
    y = aten_layer_norm(x, normalized_shape, weight, bias, eps)
    return y, mean(x, axes, true), rsqrt(var(x, axes, false, true) + eps)
}

fn aten_native_group_norm(x, weight, bias, N, C, HxW, group, eps) {
    y, means, variances = standardize(reshape(x, N, group, -1), 2, eps)
    return group_norm(x, group, weight, bias, eps), means, rsqrt(variances + eps)
}

fn aten_batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps) {
    y, new_mean, new_var = batch_normed(x, weight, bias, running_mean, running_var, training, momentum, eps)
    if learns(training) and running_mean != none {
        set running_mean, running_var = new_mean, new_var
    }
    return y
}

fn aten__native_batch_norm_legit(x, weight, bias, running_mean = none, running_var = none, training = true,
                                 momentum = 0.1, eps = 1e-5) {
    return aten_batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps), none, none
}

fn aten__native_batch_norm_legit_no_training(x, weight, bias, running_mean, running_var, momentum, eps) {
    return aten_batch_norm(x, weight, bias, running_mean, running_var, false, momentum, eps), none, none
}

fn aten__native_batch_norm_legit_functional(x, weight, bias, running_mean, running_var, training, momentum, eps) {
    y, new_mean, new_var = batch_normed(x, weight, bias, running_mean, running_var, training, momentum, eps)
    return y, none, none, new_mean, new_var
}

fn aten_instance_norm(x, weight, bias, running_mean, running_var, use_input_stats, momentum, eps) {
    if use_input_stats {
        y = nn.instance_norm(x, x.ndim - 2, x.shape[1], running_mean, running_var, none, none, momentum, eps)
        return by_channel(y, weight, bias)
    }
    return aten_batch_norm(x, weight, bias, running_mean, running_var, false, momentum, eps)
}

# Convolutions, pooling and resizing

fn aten_convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups) {
    if transposed {
        spread = [conv_transpose1d, conv_transpose2d, conv_transpose3d][weight.ndim - 3]
        return spread(x, weight, bias, stride, padding, output_padding, groups, dilation)
    }
    return [conv1d, conv2d, conv3d][weight.ndim - 3](x, weight, bias, stride, padding, dilation, groups)
}

fn aten__adaptive_avg_pool2d(x, output_size) { return adaptive_avg_pool2d(x, output_size) }
fn aten__adaptive_avg_pool3d(x, output_size) { return adaptive_avg_pool3d(x, output_size) }
fn aten_adaptive_max_pool1d(x, output_size) { return adaptive_max_pool1d(x, output_size), none }
fn aten_adaptive_max_pool2d(x, output_size) { return adaptive_max_pool2d(x, output_size), none }
fn aten_adaptive_max_pool3d(x, output_size) { return adaptive_max_pool3d(x, output_size), none }

fn aten_max_pool1d_with_indices(x, kernel_size, stride = [], padding = 0, dilation = 1, ceil_mode = false) {
    return pooled(max_pool1d, 1, x, kernel_size, stride, padding, dilation, ceil_mode)
}

fn aten_max_pool2d_with_indices(x, kernel_size, stride = [], padding = 0, dilation = 1, ceil_mode = false) {
    return pooled(max_pool2d, 2, x, kernel_size, stride, padding, dilation, ceil_mode)
}

fn aten_max_pool3d_with_indices(x, kernel_size, stride = [], padding = 0, dilation = 1, ceil_mode = false) {
    return pooled(max_pool3d, 3, x, kernel_size, stride, padding, dilation, ceil_mode)
}

fn aten_upsample_nearest1d(x, output_size, scale_factors) { return interpolate(x, output_size, scale_factors) }
fn aten_upsample_nearest2d(x, output_size, scale_factors) { return interpolate(x, output_size, scale_factors) }
fn aten_upsample_nearest3d(x, output_size, scale_factors) { return interpolate(x, output_size, scale_factors) }

fn aten__upsample_nearest_exact2d(x, output_size, scale_factors) {
    return interpolate(x, output_size, scale_factors, "nearest-exact")
}

aten__upsample_nearest_exact1d = aten__upsample_nearest_exact2d
aten__upsample_nearest_exact3d = aten__upsample_nearest_exact2d

fn aten_max_unpool2d(x, indices, output_size) {
    empty = flatten(zeros(x.shape[:-2] + output_size), -2)
    return aten_unflatten(aten_scatter(empty, -1, flatten(indices, -2), flatten(x, -2)), -1, output_size)
}

fn aten_affine_grid_generator(theta, size, align_corners) {
    steps = [linspace(-1, 1, n) * (1 if align_corners and n > 1 else (n - 1) / n) for n in size[2:]]
    points = stack(reversed(aten_meshgrid(steps)) + [ones(size[2:])], -1)
    return aten_unflatten(flatten(points, 0, -2) @ theta.T, 1, size[2:])
}

fn aten_upsample_linear1d(x, output_size, align_corners, scale_factors) {
    return interpolate(x, output_size, scale_factors, "linear", align_corners)
}

fn aten_upsample_bilinear2d(x, output_size, align_corners, scale_factors) {
    return interpolate(x, output_size, scale_factors, "bilinear", align_corners)
}

fn aten_upsample_bicubic2d(x, output_size, align_corners, scale_factors) {
    return interpolate(x, output_size, scale_factors, "bicubic", align_corners)
}

fn aten_upsample_trilinear3d(x, output_size, align_corners, scale_factors) {
    return interpolate(x, output_size, scale_factors, "trilinear", align_corners)
}

fn aten__upsample_bilinear2d_aa(x, output_size, align_corners, scale_factors) {
    return antialiased(x, output_size, align_corners, scale_factors, false)
}

fn aten__upsample_bilinear2d_aa_default(x, output_size, align_corners, scales_h = none, scales_w = none) {
    return antialiased(x, none if scales_h else output_size, align_corners, [scales_h, scales_w], false)
}

fn aten__upsample_bicubic2d_aa_default(x, output_size, align_corners, scales_h = none, scales_w = none) {
    return antialiased(x, none if scales_h else output_size, align_corners, [scales_h, scales_w], true)
}

fn aten__upsample_bicubic2d_aa(x, output_size, align_corners, scale_factors) {
    return antialiased(x, output_size, align_corners, scale_factors, true)
}

fn aten_grid_sampler(x, grid, interpolation_mode, padding_mode, align_corners) {
    mode = ["bilinear", "nearest", "bicubic"][interpolation_mode]
    return grid_sample(x, grid, mode, ["zeros", "border", "reflection"][padding_mode], align_corners)
}

aten_grid_sampler_2d, aten_grid_sampler_3d = aten_grid_sampler, aten_grid_sampler

fn aten_im2col(x, kernel_size, dilation, padding, stride) {
    columns = stack(taps(pad(x, both_sides(padding)), kernel_size, dilation, stride), -3)
    return flatten(flatten(columns, -2), -3, -2)
}

fn aten_col2im(x, output_size, kernel_size, dilation, padding, stride) {
    # Each element goes back to where im2col takes it from. Place 0 takes the padding.
    at = flatten(aten_im2col(places(zeros([1] + output_size)) + 1, kernel_size, dilation, padding, stride))
    columns = reshape(x, x.shape[:-2] + [-1, count(at)])
    sums = index_add(zeros(columns.shape[:-1] + [output_size[0] * output_size[1] + 1]), -1, at, columns)
    return aten_unflatten(sums[..., 1:], -1, output_size)
}

# Attention and recurrent layers

fn aten_scaled_dot_product_attention(query, key, value, attn_mask = none, dropout_p = 0, is_causal = false,
                                     scale = none, enable_gqa = false) {
    causal, mask = is_causal, attn_mask
    if mask != none and mask.dtype == bool and mask.shape[-2:] == [query.shape[-2], key.shape[-2]] {
        causal, mask = split_mask(mask)
    }
    if is_causal and query.shape[-2] != key.shape[-2] {
        causal, mask = false, tril(ones(query.shape[-2], key.shape[-2], dtype = bool))
    }
    leading = query.shape[:-3]
    q, k, v, mask = [as_heads(part, leading) for part in [query, key, value, mask]]
    y = attention(q, k, v, mask, causal, scale, dropout_p)
    return y if query.ndim == 4 else reshape(y, query.shape[:-1] + [-1])
}

fn aten_lstm_input(x, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first) {
    return layers(nn.lstm_step, x, hx, params, has_biases, dropout if train else 0, bidirectional, batch_first)
}

fn aten_gru_input(x, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first) {
    return layers(nn.gru_step, x, [hx], params, has_biases, dropout if train else 0, bidirectional, batch_first)
}

fn aten_rnn_tanh_input(x, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first) {
    return layers(plain_step(tanh), x, [hx], params, has_biases, dropout if train else 0, bidirectional, batch_first)
}

fn aten_rnn_relu_input(x, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first) {
    return layers(plain_step(relu), x, [hx], params, has_biases, dropout if train else 0, bidirectional, batch_first)
}

fn aten_lstm_cell(x, hx, w_ih, w_hh, b_ih = none, b_hh = none) {
    return nn.lstm_step(linear(x, w_ih, b_ih), hx, w_hh, b_hh)
}

fn aten_gru_cell(x, hx, w_ih, w_hh, b_ih = none, b_hh = none) {
    return nn.gru_step(linear(x, w_ih, b_ih), [hx], w_hh, b_hh)
}

fn aten_rnn_tanh_cell(x, hx, w_ih, w_hh, b_ih = none, b_hh = none) {
    return tanh(linear(x, w_ih, b_ih) + linear(hx, w_hh, b_hh))
}

# Losses. PyTorch numbers the reductions, and has the classes on the second axis.

reductions = ["none", "mean", "sum"]

fn aten_mse_loss(x, target, reduction = 1) { return mse_loss(x, target, reductions[reduction]) }
fn aten_l1_loss(x, target, reduction = 1) { return l1_loss(x, target, reductions[reduction]) }
fn aten_huber_loss(x, target, reduction = 1, delta = 1.0) { return huber_loss(x, target, reductions[reduction], delta) }

fn aten_smooth_l1_loss(x, target, reduction = 1, beta = 1.0) {
    return smooth_l1_loss(x, target, reductions[reduction], beta)
}

fn aten_kl_div(x, target, reduction = 1, log_target = false) {
    return kl_div(x, target, reductions[reduction], log_target)
}

fn aten_cross_entropy_loss(x, target, weight = none, reduction = 1, ignore_index = -100, label_smoothing = 0) {
    classes = classes_last(target) if target.dtype == f32 else target
    return cross_entropy(classes_last(x), classes, weight, ignore_index, reductions[reduction], label_smoothing)
}

fn aten_nll_loss_nd(x, target, weight = none, reduction = 1, ignore_index = -100) {
    return nll_loss(classes_last(x), target, weight, ignore_index, reductions[reduction])
}

aten_nll_loss = aten_nll_loss_nd

fn aten_binary_cross_entropy_with_logits(x, target, weight = none, pos_weight = none, reduction = 1) {
    return binary_cross_entropy_with_logits(x, target, weight, reductions[reduction], pos_weight)
}

fn aten_binary_cross_entropy(x, target, weight = none, reduction = 1) {
    # PyTorch keeps each logarithm at -100 or above.
    yes, no = [where(p > 0, maximum(log(where(p > 0, p, 1)), -100), -100) for p in [x, 1 - x]]
    return reduced(-(target * yes + (1 - target) * no) * (1 if weight == none else weight), reduction)
}

fn aten_soft_margin_loss(x, target, reduction = 1) { return reduced(-logsigmoid(x * target), reduction) }

fn aten_hinge_embedding_loss(x, target, margin = 1.0, reduction = 1) {
    return reduced(where(target != 1, aten_clamp_min(margin - x, 0), 0) + where(target != -1, x, 0), reduction)
}

fn aten_poisson_nll_loss(x, target, log_input, full, eps, reduction) {
    losses = exp(x) - target * x if log_input else x - target * log(x + eps)
    n = maximum(target, 1)
    return reduced(losses + where(target > 1, n * log(n) - n + log(2 * pi * n) / 2, 0) if full else losses, reduction)
}

fn aten_margin_ranking_loss(x, input2, target, margin = 0, reduction = 1) {
    return reduced(aten_clamp_min(margin - target * (x - input2), 0), reduction)
}

fn aten_cosine_embedding_loss(x, input2, target, margin = 0, reduction = 1) {
    similarity = sum(x * input2, -1) * rsqrt((sum(x * x, -1) + 1e-12) * (sum(input2 * input2, -1) + 1e-12))
    apart = where(target == -1, aten_clamp_min(similarity - margin, 0), 0)
    return reduced(where(target == 1, 1 - similarity, apart), reduction)
}

fn aten_triplet_margin_loss(x, positive, negative, margin = 1.0, p = 2, eps = 1e-6, swap = false, reduction = 1) {
    far = aten_pairwise_distance(x, negative, p, eps)
    far = minimum(far, aten_pairwise_distance(positive, negative, p, eps)) if swap else far
    return reduced(aten_clamp_min(margin + aten_pairwise_distance(x, positive, p, eps) - far, 0), reduction)
}

# Sizes, and Python's arithmetic on them. What `item` returns stays a tensor.

fn aten_sym_size(x, dim) { return x.shape[dim] }
fn aten_sym_numel(x) { return count(x) }
fn aten_item(x) { return detach(reshape(x, [])) }
fn aten__local_scalar_dense(x) { return aten_item(x) }
fn operator_add(a, b) { return a + b }
fn operator_sub(a, b) { return a - b }
fn operator_mul(a, b) { return a * b }
fn operator_truediv(a, b) { return a / b }
fn operator_floordiv(a, b) { return a // b }
fn operator_mod(a, b) { return a % b }
fn operator_pow(a, b) { return a ** b }
fn operator_neg(a) { return -a }
fn operator_pos(a) { return a }
fn operator_eq(a, b) { return a == b }
fn operator_ne(a, b) { return a != b }
fn operator_lt(a, b) { return a < b }
fn operator_le(a, b) { return a <= b }
fn operator_gt(a, b) { return a > b }
fn operator_ge(a, b) { return a >= b }
fn operator_and_(a, b) { return a & b }
fn operator_or_(a, b) { return a | b }
fn math_trunc(a) { return int(a) }
fn torch_sym_int(a) { return int(a) }
fn torch_sym_float(a) { return a * 1.0 }
fn torch_sym_not(a) { return ~a }
fn torch_sym_max(a, b) { return maximum(a, b) }
fn torch_sym_min(a, b) { return minimum(a, b) }
fn torch_sym_ite(condition, a, b) { return where(condition, a, b) }
fn torch__sym_sqrt(a) { return sqrt(a) }

# Assertions. Those on a tensor's value are left out.

fn aten__assert_scalar(x, assert_msg) { assert(is_tensor(x) or x, assert_msg) }
fn aten__assert_async(x, assert_msg = none) {}
fn aten__assert_tensor_metadata(x, size = none, stride = none) {}
fn aten_sym_constrain_range_for_size(size, min = none, max = none) {}

# Writes through views. undo_NAME gives the source of the view NAME after a write. A view without one uses `put`.

fn undo_select(x, value, dim, index) { return undo_narrow(x, unsqueeze(value, dim % x.ndim), dim, index, 1) }
fn undo_transpose(x, value, dim0, dim1) { return transpose(value, dim0, dim1) }

fn undo_narrow(x, value, dim, start, length) {
    first = start + x.shape[dim] if start < 0 else start
    return undo_slice(x, value, dim, first, first + length)
}

fn undo_slice(x, value, dim = 0, start = none, end = none, step = 1) {
    if step != 1 {
        return put(x, aten_slice(places(x), dim, start, end, step), value)
    }
    before = aten_slice(x, dim, 0, start or 0)
    return cat([before, value, aten_slice(x, dim, before.shape[dim] + value.shape[dim])], dim)
}

# Each element's position in row-major order.
fn places(x) { return reshape(arange(count(x)), x.shape) }

# x with values at some of its places. Of those for one place, the last wins.
fn put(x, at, values) {
    return reshape(aten_scatter(flatten(x), 0, flatten(at), flatten(broadcast(values, at.shape))), x.shape)
}

fn assign(variable, value) { set variable = value }

# A tensor that equals `new`, and passes its gradient to `old`.
fn with_gradient_of(old, new) {
    finite = where(isfinite(old), old, 0)
    return detach(new) + (finite - detach(finite))
}

# What the operators share

fn count(x) { return flatten(tensor(x)).shape[0] }
fn listed(x) { return x if is_list(x) else [x] }
fn is_float(x) { return tensor(x).dtype == f32 }
fn scaled(x, factor) { return x if not is_tensor(factor) and factor == 1 else x * factor }
fn affine(x, bias) { return x if bias == none else x + bias }
fn resized(shape, dim, size) { return shape[:dim] + [size] + shape[dim % len(shape) + 1:] }
fn classes_last(x) { return x if x.ndim <= 2 else aten_movedim(x, 1, -1) }
fn reduced(losses, reduction) { return [losses, mean(losses), sum(losses)][reduction] }
fn padded(x, amounts, mode, value) { return pad(x, amounts, mode, value if mode == "constant" else none) }
fn both_sides(padding) { return [n for n in reversed(padding) for side in range(2)] }
fn hide_empty(x, empty, dim) { return where(empty, 0, softmax(where(empty, 0, x), dim)) }
fn learns(exported_for_training) { return exported_for_training and training }

# Like expand, but a tensor may also have more axes, of size 1.
fn broadcast(x, shape) {
    own = tensor(x).shape
    return expand(reshape(tensor(x), own[max(len(own) - len(shape), 0):]), shape)
}

fn chosen(x, dim, indices, keepdim) {
    return [part if keepdim else squeeze(part, dim) for part in [gather(x, dim, indices), indices]]
}

fn by_channel(x, weight, bias) {
    channels = [-1] + [1] * (x.ndim - 2)
    y = x if weight == none else x * reshape(weight, channels)
    return y if bias == none else y + reshape(bias, channels)
}

# A batch norm's result, and the running statistics that follow.
fn batch_normed(x, weight, bias, running_mean, running_var, exported_for_training, momentum, eps) {
    if running_mean != none and not learns(exported_for_training) {
        y = by_channel(by_channel(x, none, -running_mean), rsqrt(running_var + eps), none)
        return by_channel(y, weight, bias), running_mean, running_var
    }
    y, batch_mean, batch_var = standardize(x, [axis for axis in range(x.ndim) if axis != 1], eps)
    if running_mean == none {
        return by_channel(y, weight, bias), none, none
    }
    n = count(x) // x.shape[1]
    assert(n > 1, "a batch norm needs more than one value for each channel, but its input is " + str(x.shape))
    new_mean = (1 - momentum) * running_mean + momentum * batch_mean
    return by_channel(y, weight, bias), new_mean, (1 - momentum) * running_var + momentum * n / (n - 1) * batch_var
}

# For each position in a window, in row-major order: the element there of every window over the last axes.
fn taps(x, kernel, dilation, stride) {
    parts = [x]
    for axis, size, apart, every in zip(range(-len(kernel), 0), kernel, dilation, stride) {
        room = x.shape[axis] - apart * (size - 1)
        parts = [aten_slice(part, axis, i * apart, i * apart + room, every) for part in parts for i in range(size)]
    }
    return parts
}

# Resizes the last two axes, each by a matrix. The filter is a triangle or Keys' cubic, and widens as the axis shrinks.
fn antialiased(x, output_size, align_corners, scale_factors, cubic) {
    assert(not align_corners, "interpolate: `antialias` is not supported with `align_corners`")
    for axis in [1, 0] {
        n = x.shape[-1]
        size = output_size[axis] if output_size else int(n * scale_factors[axis])
        step = n / size if output_size else 1 / scale_factors[axis]
        d = abs(arange(n)[none] + 0.5 - step * (arange(size)[:, none] + 0.5)) / max(step, 1)
        outer = where(d < 2, ((2.5 - 0.5 * d) * d - 4) * d + 2, 0)
        weights = where(d < 1, (1.5 * d - 2.5) * d * d + 1, outer) if cubic else relu(1 - d)
        x = linear(x, weights / sum(weights, 1, true)).T
    }
    return x
}

# A max pool, and the place of each maximum within its channel.
fn pooled(pool, axes, x, kernel_size, stride, padding, dilation, ceil_mode) {
    y = pool(x, kernel_size, stride, padding, dilation, ceil_mode)
    options = [kernel_size, stride or kernel_size, padding, dilation]
    kernel, every, around, apart = [(listed(option) * axes)[:axes] for option in options]
    amounts = []
    for i in reversed(range(axes)) {
        covered = (y.shape[i - axes] - 1) * every[i] + (kernel[i] - 1) * apart[i] + 1
        amounts += [around[i], covered - around[i] - x.shape[i - axes]]
    }
    values = taps(pad(x, amounts, value = -inf), kernel, apart, every)
    spots = taps(pad(places(zeros(x.shape[-axes:])), amounts, value = -1), kernel, apart, every)
    indices = zeros(y.shape, dtype = i32)
    for value, spot in reversed(zip(values, spots)) {
        indices = where(((value == y) | isnan(value)) & (spot >= 0), spot, indices)
    }
    return y, indices
}

# An operand of attention with four axes. `leading` is the query's sizes before its last three.
fn as_heads(x, leading) {
    if x == none or x.ndim == 4 and len(leading) == 1 {
        return x
    }
    last = ([1, 1, 1] + x.shape)[-3:]
    return reshape(x, [1] + last) if x.ndim <= 3 else reshape(expand(x, leading + last), [-1] + last)
}

fn plain_step(activation) {
    fn advance(from_input, before, weight_hh, bias_hh) {
        return [activation(from_input + linear(before[0], weight_hh, bias_hh))]
    }
    return advance
}

# Runs recurrent layers, whose parameters are in one list. It returns the outputs and each final state.
fn layers(advance, x, first, params, has_biases, rate, bidirectional, batch_first) {
    projects = first[0].shape != first[-1].shape
    each, directions, last = (4 if has_biases else 2) + int(projects), 2 if bidirectional else 1, []
    y = transpose(x, 0, 1) if batch_first else x
    for layer in range(len(params) // each // directions) {
        given, outputs = dropout(y, rate) if layer > 0 else y, []
        for direction in range(directions) {
            own = params[each * len(last):][:each]
            start = [part[len(last)] for part in first]
            weights, biases = own[:2] + [own[-1] if projects else none], own[2:4] if has_biases else [none, none]
            final, output = nn.sweep(advance, given, start, weights, biases, direction == 1)
            last, outputs = last + [final], outputs + [output]
        }
        y = cat(outputs, -1)
    }
    return [transpose(y, 0, 1) if batch_first else y] + [stack([final[i] for final in last]) for i in range(len(first))]
}
