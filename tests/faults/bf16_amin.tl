# With --precision bf16, nans must be 0.
param w = randn(257, 257) / 16
param p = randn(257, 257)
train t(steps = 1) {
    input x: f32[257, 257]
    h = x * p
    for i in range(2) { h = tanh(h @ w) + 0.5 * h }
    g = grad(sum(sin(h - amin(h, dim = 1, keepdim = true))) + sum(sin(expand(h[:, none], 257, 3, 257))), p)
    report(nans = sum(g != g))
}
