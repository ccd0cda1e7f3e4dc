# Built-in functions that are compositions of others. Given compile-time numbers, they return numbers.

fn rsqrt(x) {
    return 1 / sqrt(x)
}

fn ceil(x) {
    return -floor(-x)
}

fn leaky_relu(x, negative_slope = 0.01) {
    return where(x > 0, x, x * negative_slope)
}

fn elu(x, alpha = 1.0) {
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))
}

fn gelu(x, approximate = "none") {
    if approximate == "tanh" {
        # PyTorch's approximation, with its constants. 0.5 * (1 + tanh(z)) is sigmoid(2 * z).
        return x * sigmoid(x * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * (x * x)))
    }
    assert(approximate == "none", "gelu: `approximate` must be \"none\" or \"tanh\"")
    return x * (0.5 + 0.5 * erf(x * sqrt(0.5)))
}

fn silu(x) {
    return x * sigmoid(x)
}

fn softplus(x, beta = 1, threshold = 20) {
    z = x * beta
    # The branch that is not taken must stay finite, or its gradient would be 0 * inf.
    return where(z > threshold, x, log1p(exp(where(z > threshold, 0, z))) * (1 / beta))
}

fn logsigmoid(x) {
    # Not by `minimum` and `abs`, whose kinks cancel only in the first gradient.
    return where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x)))
}

fn relu6(x) {
    return clamp(x, 0, 6)
}

fn hardtanh(x, min_val = -1.0, max_val = 1.0) {
    return clamp(x, min_val, max_val)
}

fn hardsigmoid(x) {
    return relu6(x + 3) / 6
}

fn hardswish(x) {
    return x * hardsigmoid(x)
}

fn mish(x) {
    return x * tanh(softplus(x))
}

fn selu(x) {
    return 1.0507009873554805 * elu(x, 1.6732632423543772)
}

fn celu(x, alpha = 1.0) {
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) / alpha))
}

fn softsign(x) {
    return x / (1 + abs(x))
}

fn tanhshrink(x) {
    return x - tanh(x)
}

fn hardshrink(x, lambd = 0.5) {
    return where(abs(x) <= lambd, 0, x)
}

fn softshrink(x, lambd = 0.5) {
    return hardshrink(x, lambd) - lambd * sign(hardshrink(x, lambd))
}

# `weight` has one slope, or one for each channel.
fn prelu(x, weight) {
    return where(x > 0, x, x * reshape(weight, [-1] + [1] * (x.ndim - 2) if x.ndim > 0 else []))
}

fn glu(x, dim = -1) {
    assert(x.shape[dim] % 2 == 0, "glu halves an axis, but that of " + str(x) + " is odd")
    value, gate = chunk(x, 2, dim)
    return value * sigmoid(gate)
}

fn square(x) {
    return x * x
}

fn pow(x, exponent) {
    return x ** exponent
}

fn reciprocal(x) {
    return 1 / x
}

fn lerp(x, end, weight) {
    return x + weight * (end - x)
}

fn trunc(x) {
    return where(x < 0, ceil(x), floor(x))
}

fn frac(x) {
    return x - trunc(x)
}

# A half goes to the even neighbour.
fn round(x, decimals: int = 0) {
    if decimals != 0 {
        scale = 10.0 ** abs(decimals)
        return round(x * scale) / scale if decimals > 0 else round(x / scale) * scale
    }
    low = floor(x)
    return where(where(low % 2 == 1, x - low >= 0.5, x - low > 0.5), low + 1, low)
}

fn remainder(x, other) {
    return x % other
}

fn fmod(x, other) {
    return where(x < 0, -(-x % abs(other)), x % abs(other))
}

fn copysign(x, other) {
    return abs(x) * where(other < 0, -1.0, 1.0)
}

fn logical_not(x) {
    return x == 0
}

fn logical_and(x, other) {
    return (x != 0) & (other != 0)
}

fn logical_or(x, other) {
    return (x != 0) | (other != 0)
}

fn logical_xor(x, other) {
    return (x != 0) != (other != 0)
}

fn isnan(x) {
    return x != x
}

fn isinf(x) {
    return abs(x) == inf
}

fn isfinite(x) {
    return abs(x) < inf
}

fn nan_to_num(x, nan = 0.0, posinf = none, neginf = none) {
    largest = 3.4028234663852886e38
    high, low = largest if posinf == none else posinf, -largest if neginf == none else neginf
    return where(isnan(x), nan, where(x == inf, high, where(x == -inf, low, x)))
}

fn exp2(x) {
    return 2.0 ** x
}

fn log2(x) {
    return log(x) / log(2)
}

fn log10(x) {
    return log(x) / log(10)
}

fn logit(x, eps = none) {
    p = x if eps == none else clamp(x, eps, 1 - eps)
    return log(p / (1 - p))
}

fn xlogy(x, other) {
    return x * log(where(x == 0, where(other > 0, other, where(isnan(other), other, 1)), other))
}

fn logaddexp(x, other) {
    # Two equal infinities have no difference. Shifting by a constant keeps every derivative exact at a tie.
    top = detach(maximum(x, other))
    a, b = where(isinf(top), 0, x - top), where(isinf(top), 0, other - top)
    return top + log1p(where(a >= b, expm1(a) + exp(b), expm1(b) + exp(a)))
}

fn hypot(x, other) {
    # Scaled, so that the squares cannot overflow.
    size = detach(maximum(abs(x), abs(other)))
    scale = where(size > 0, where(size < inf, size, 1), 1)
    return scale * sqrt(square(x / scale) + square(other / scale))
}

fn tan(x) {
    return sin(x) / cos(x)
}

fn sinc(x) {
    # Near 0 the series, since the quotient's gradient would cancel.
    z = pi * x
    near, far = square(where(abs(z) < 0.3, z, 0)), where(abs(z) < 0.3, 1, z)
    return where(abs(z) < 0.3, 1 - near / 6 * (1 - near / 20 * (1 - near / 42)), sin(far) / far)
}

fn atan2(x, other) {
    # The smaller over the larger, which is finite. At the origin, and at two infinities, the signs decide.
    steep = abs(x) > abs(other)
    small, large = where(steep, other, x), where(steep, x, other)
    small, large = [where(isinf(small), sign(side), side) for side in [small, large]]
    angle = atan(small / where(large == 0, 1, large))
    half_turn = where(x < 0, -pi, pi)
    return where(steep, half_turn / 2 - angle, where(other < 0, angle + half_turn, angle))
}

fn asin(x) {
    return 2 * atan(x / (1 + sqrt((1 - x) * (1 + x))))
}

fn acos(x) {
    return 2 * atan2(sqrt(1 - x), sqrt(1 + x))
}

fn sinh(x) {
    # By halves, so that it overflows only where the result does.
    return (expm1(x / 2) - expm1(-x / 2)) * cosh(x / 2)
}

fn cosh(x) {
    up, down = exp(x / 2), exp(-x / 2)
    return 0.5 * up * up + 0.5 * down * down
}

fn asinh(x) {
    side = where(x < 0, -1, 1)
    size = side * x
    # From 1e9 on, 1 + x * x is x * x, which could overflow.
    small, large = where(size > 1e9, 1, size), where(size > 1e9, size, 1)
    return side * where(size > 1e9, log(large) + log(2), log1p(small + square(small) / (1 + sqrt(1 + square(small)))))
}

fn acosh(x) {
    return 2 * asinh(sqrt((x - 1) / 2))
}

fn atanh(x) {
    return 0.5 * (log1p(x) - log1p(-x))
}

fn erfc(x) {
    # In the tail, where 1 - erf(x) loses its digits, Laplace's continued fraction.
    far = where(x > 1.25, minimum(x, 11), 2)
    fraction = far + 2.75
    for k in reversed(range(1, 21)) {
        fraction = far + (k / 2) / fraction
    }
    return where(x > 1.25, exp(-far * far) / (sqrt(pi) * fraction), 1 - erf(x))
}

# Stirling's series, after moving a small x up by 6. A negative x is reflected first.
fn lgamma(x) {
    y = where(x < 0, 1 - x, x)
    small = where(y < 6, y, 1)
    rising = small * (small + 1) * (small + 2) * (small + 3) * (small + 4) * (small + 5)
    z = where(y < 6, y + 6, y)
    r = 1 / z
    series = (z - 0.5) * (log(z) - 1) + (0.5 * log(2 * pi) - 0.5) + r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    value = series - where(y < 6, log(rising), 0)
    turn = where(x < 0, x - round(x), 0.5)
    return where(x < 0, log(pi / abs(sin(pi * turn))) - value, value)
}

# The derivative of lgamma, by the same steps.
fn digamma(x) {
    y = where(x < 0, 1 - x, x)
    z = where(y < 6, y + 6, y)
    r = 1 / z
    series = log(z) - r / 2 - r * r * (1 / 12 - r * r * (1 / 120 - r * r / 252))
    value = series - where(y < 6, sum([1 / (y + k) for k in range(6)]), 0)
    turn = where(x < 0, x - round(x), 0.5)
    return where(x < 0, value - pi / tan(pi * turn), value)
}

fn cosine_similarity(x1, x2, dim = 1, eps = 1e-8) {
    a, b = x1 + zeros_like(x2), x2 + zeros_like(x1)
    return sum(normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps), dim)
}

# The sum over all alignments, by the forward recursion of Graves et al. (2006). A path goes through the targets with a
# blank before, between and after them.
fn ctc_loss(log_probs: f32, targets: i32, input_lengths, target_lengths, blank: int = 0, reduction = "mean",
            zero_infinity = false) {
    assert(log_probs.ndim in [2, 3], "ctc_loss: `log_probs` must be [T, N, C] or [T, C], not " + str(log_probs.shape))
    if log_probs.ndim == 2 {
        frames, lengths = [reshape(tensor(given), [-1]) for given in [input_lengths, target_lengths]]
        return sum(ctc_loss(log_probs[:, none], targets, frames, lengths, blank, reduction, zero_infinity))
    }
    T, N, C = log_probs.shape
    assert(targets.ndim == 1 or targets.ndim == 2 and len(targets) == N,
           "ctc_loss: `targets` must have " + str(N) + " rows, or be all of them joined, not " + str(targets.shape))
    # A row that is longer than T cannot be aligned, whatever is in it.
    S = min(targets.shape[-1], T if is_tensor(target_lengths) else max(target_lengths))
    assert(reduction in ["mean", "sum", "none"], "ctc_loss: `reduction` must be \"mean\", \"sum\" or \"none\"")
    assert(blank >= 0 and blank < C, "ctc_loss: `blank` must be one of the " + str(C) + " classes")
    # These lookups stop a run at a length that is out of range.
    frames, lengths = arange(T + 1)[tensor(input_lengths)], arange(targets.shape[-1] + 1)[tensor(target_lengths)]
    assert(frames.shape == [N] and lengths.shape == [N], "ctc_loss needs both lengths for each of " + str(N) + " rows")
    never = -1e30  # the log of 0, but finite, or gradients would be NaN

    is_label = arange(S)[none] < lengths[:, none]
    if targets.ndim == 1 and S > 0 {
        targets = targets[where(is_label, (cumsum(lengths) - lengths)[:, none] + arange(S)[none], 0)]
    }
    labels = where(is_label, targets[..., :S], blank)
    path = pad(flatten(stack([full([N, S], blank, dtype = i32), labels], -1), 1), [0, 1], value = blank)
    may_skip = path != pad(path, [2, 0], value = blank)[:, :-2]

    fn advance(alpha, item) {
        emitted, t = item
        shifted = pad(alpha, [2, 0], value = never)
        ways = [alpha, shifted[:, 1:-1], where(may_skip, shifted[:, :-2], never)]
        top = detach(maximum(maximum(ways[0], ways[1]), ways[2]))
        next = top + log(sum([exp(way - top) for way in ways])) + emitted
        return where((t < frames)[:, none], maximum(next, never), alpha), none
    }
    places = arange(2 * S + 1)[none]
    emissions = gather(log_probs, 2, expand(path, [T, N, 2 * S + 1]))
    alpha = scan(advance, expand(where(places == 0, 0, never), [N, 2 * S + 1]), [emissions, arange(T)])[0]

    ends = (places == 2 * lengths[:, none]) | (places == 2 * lengths[:, none] - 1)
    losses = -logsumexp(where(ends, alpha, never), 1)
    losses = where(losses > -never / 2, 0 if zero_infinity else inf, losses)
    if reduction == "mean" {
        return mean(losses / maximum(lengths, 1))
    }
    return sum(losses) if reduction == "sum" else losses
}
