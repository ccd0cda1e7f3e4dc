package builtin

import (
	"maps"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The parameters that a function has in each number of dimensions.
const (
	transposedParams = "(x, weight, bias = none, stride = 1, padding = 0, output_padding = 0, groups = 1, dilation = 1)"
	maxPoolParams    = "(x, kernel_size, stride = none, padding = 0, dilation = 1, ceil_mode = false)"
	avgPoolParams    = "(x, kernel_size, stride = none, padding = 0, ceil_mode = false, count_include_pad = true"
)

// functions holds each built-in that is written in Go, by name. The rest are in stdlib/prelude.tl.
var functions = define(map[string]func(*call) Value{
	"f32(x)":       cast(tensor.F32),
	"i32(x)":       cast(tensor.I32),
	"u8(x)":        cast(tensor.U8),
	"bool(x)":      cast(tensor.Bool),
	"is_tensor(x)": is[node],
	"is_list(x)":   is[[]Value],

	"abs(x)":                           abs,
	"exp(x)":                           floating(graph.Exp),
	"expm1(x)":                         floating(graph.Expm1),
	"log(x)":                           floating(graph.Log),
	"log1p(x)":                         floating(graph.Log1p),
	"sqrt(x)":                          floating(graph.Sqrt),
	"sin(x)":                           floating(graph.Sin),
	"cos(x)":                           floating(graph.Cos),
	"atan(x)":                          floating(graph.Atan),
	"tanh(x)":                          floating(graph.Tanh),
	"sigmoid(x)":                       floating(graph.Sigmoid),
	"erf(x)":                           floating(graph.Erf),
	"sign(x)":                          sign,
	"floor(x)":                         floor,
	"stochastic_round(x)":              stochasticRound,
	"relu(x)":                          relu,
	"maximum(x, other)":                extreme(graph.Max),
	"minimum(x, other)":                extreme(graph.Min),
	"clamp(x, min = none, max = none)": clamp,
	"where(condition, x, other)":       where,
	"masked_fill(x, mask, value)":      maskedFill,

	"sum(x, dim = none, keepdim = false)":                                     sum,
	"mean(x, dim = none, keepdim = false)":                                    mean,
	"amax(x, dim = none, keepdim = false)":                                    extremeAlong(graph.Max),
	"amin(x, dim = none, keepdim = false)":                                    extremeAlong(graph.Min),
	"var(x, dim = none, unbiased = true, keepdim = false, correction = none)": variance,
	"std(x, dim = none, unbiased = true, keepdim = false, correction = none)": deviation,
	"logsumexp(x, dim = none, keepdim = false)":                               logSumExp,
	"norm(x, p = 2, dim = none, keepdim = false)":                             norm,
	"argmax(x, dim = none, keepdim = false)":                                  argExtreme(graph.Max),
	"argmin(x, dim = none, keepdim = false)":                                  argExtreme(graph.Min),
	"cumsum(x, dim = none)":                                                   cumulative(graph.Add),
	"cumprod(x, dim = none)":                                                  cumulative(graph.Mul),
	"topk(x, k, dim = -1, largest = true, sorted = true)":                     topK,
	"sort(x, dim = -1, descending = false, stable = false)":                   sort,
	"argsort(x, dim = -1, descending = false, stable = false)":                argsort,
	"softmax(x, dim)":                       softmax((*graph.Builder).Softmax),
	"log_softmax(x, dim)":                   softmax((*graph.Builder).LogSoftmax),
	"normalize(x, p = 2, dim, eps = 1e-12)": normalize,

	"reshape(x, *shape)":                           reshape,
	"flatten(x, start_dim = 0, end_dim = -1)":      flatten,
	"transpose(x, dim0, dim1)":                     transpose,
	"permute(x, *dims)":                            permute,
	"squeeze(x, *dim)":                             squeeze,
	"unsqueeze(x, dim)":                            unsqueeze,
	"expand(x, *size)":                             expand,
	"flip(x, *dims)":                               flip,
	"rearrange(x, pattern, **sizes)":               rearrange,
	"cat(tensors, dim = 0)":                        cat,
	"stack(tensors, dim = 0)":                      stack,
	"split(x, split_size_or_sections, dim = 0)":    split,
	"chunk(x, chunks, dim = 0)":                    chunk,
	"unbind(x, dim = 0)":                           unbind,
	`pad(x, pad, mode = "constant", value = none)`: pad,
	"roll(x, shifts, dims = none)":                 roll,
	"repeat_interleave(x, repeats, dim = none)":    repeatInterleave,
	"tril(x, diagonal = 0)":                        triangle(true),
	"triu(x, diagonal = 0)":                        triangle(false),

	`interpolate(x, size = none, scale_factor = none, mode = "nearest", align_corners = none)`: interpolate,

	"gather(x, dim, index)": gather,
	"one_hot(ids, n)":       oneHot,

	"scatter_add(x, dim, index, src)":                                 scatterAdd,
	"scatter_reduce(x, dim, index, src, reduce, include_self = true)": scatterReduce,
	"index_add(x, dim, index, source, alpha = 1)":                     indexAdd,

	`grid_sample(x, grid, mode = "bilinear", padding_mode = "zeros", align_corners = none)`: gridSample,

	"zeros(*size, dtype = f32)":                                filled(0),
	"ones(*size, dtype = f32)":                                 filled(1),
	"full(size, fill_value, dtype = f32)":                      full,
	"zeros_like(x, dtype = none)":                              filledLike(0),
	"ones_like(x, dtype = none)":                               filledLike(1),
	"arange(start = none, end = none, step = 1, dtype = none)": arange,
	"linspace(start, end, steps, dtype = f32)":                 linspace,
	"eye(n, m = none, dtype = f32)":                            eye,
	"tensor(data, dtype = none)":                               literal,

	"rand(*size, dtype = f32)":                                   random((*call).uniform),
	"randn(*size, dtype = f32)":                                  random((*call).normal),
	"rand_like(x, dtype = f32)":                                  randomLike((*call).uniform),
	"randn_like(x, dtype = f32)":                                 randomLike((*call).normal),
	"randint(low = none, high = none, size = none, dtype = i32)": randint,
	"randperm(n, dtype = i32)":                                   randperm,
	"dropout(x, p = 0.5, training = training)":                   dropout,
	"gumbel_softmax(logits, tau = 1, hard = false, dim = -1)":    gumbelSoftmax,
	"categorical(logits)":                                        categorical,

	"matmul(x, other)":               matmul,
	"einsum(equation, *operands)":    einsum,
	"linear(x, weight, bias = none)": linear,

	"conv1d(x, weight, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)": conv(1),
	"conv2d(x, weight, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)": conv(2),
	"conv3d(x, weight, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)": conv3d,

	"conv_transpose1d" + transposedParams: convTranspose(1),
	"conv_transpose2d" + transposedParams: convTranspose(2),
	"conv_transpose3d" + transposedParams: convTranspose3d,

	"max_pool1d" + maxPoolParams: inDimensions(1, (*call).maxPool),
	"max_pool2d" + maxPoolParams: inDimensions(2, (*call).maxPool),
	"max_pool3d" + maxPoolParams: inDimensions(3, (*call).maxPool),

	"avg_pool1d" + avgPoolParams + ")":                          inDimensions(1, (*call).avgPool),
	"avg_pool2d" + avgPoolParams + ", divisor_override = none)": inDimensions(2, (*call).avgPool),
	"avg_pool3d" + avgPoolParams + ", divisor_override = none)": inDimensions(3, (*call).avgPool),

	"adaptive_avg_pool1d(x, output_size)": adaptivePool(1, false),
	"adaptive_avg_pool2d(x, output_size)": adaptivePool(2, false),
	"adaptive_avg_pool3d(x, output_size)": adaptivePool(3, false),
	"adaptive_max_pool1d(x, output_size)": adaptivePool(1, true),
	"adaptive_max_pool2d(x, output_size)": adaptivePool(2, true),
	"adaptive_max_pool3d(x, output_size)": adaptivePool(3, true),

	"layer_norm(x, weight = none, bias = none, eps = 1e-5)":             layerNorm,
	"rms_norm(x, weight = none, eps = 1e-6)":                            rmsNorm,
	"group_norm(x, num_groups, weight = none, bias = none, eps = 1e-5)": groupNorm,
	"standardize(x, dim, eps = 1e-5)":                                   standardize,

	"attention(q, k, v, mask = none, causal = false, scale = none, dropout = 0)": attention,

	`mse_loss(x, target, reduction = "mean")`: mseLoss,
	`l1_loss(x, target, reduction = "mean")`:  l1Loss,

	`huber_loss(x, target, reduction = "mean", delta = 1.0)`:                      huberLoss,
	`smooth_l1_loss(x, target, reduction = "mean", beta = 1.0)`:                   smoothL1Loss,
	`kl_div(x, target, reduction = "mean", log_target = false)`:                   klDiv,
	`nll_loss(x, target, weight = none, ignore_index = -100, reduction = "mean")`: nllLoss,

	`cross_entropy(logits, target, weight = none, ignore_index = -100, ` +
		`reduction = "mean", label_smoothing = 0)`: crossEntropy,

	`binary_cross_entropy_with_logits(logits, target, weight = none, ` +
		`reduction = "mean", pos_weight = none)`: binaryCrossEntropy,
})

// Lookup finds a built-in function or a cast (f32, i32, u8, bool), unless it is in the prelude.
func Lookup(name string) (Func, bool) {
	f, ok := functions[name]
	if !ok {
		return nil, false
	}
	return f.call, true
}

// Names lists what Lookup finds.
func Names() []string { return slices.Sorted(maps.Keys(functions)) }

// Signature is a function's name and arguments, as the manual has them, or "" if Lookup does not find it.
func Signature(name string) string {
	if f, ok := functions[name]; ok {
		return f.signature
	}
	return ""
}
