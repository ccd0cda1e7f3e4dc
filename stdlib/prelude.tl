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
    return minimum(x, 0) - log1p(exp(-abs(x)))
}
