# A NaN in one group of a convolution reaches no other, in the result or in the input's gradient.
param x = where((arange(16) == 0)[:, none, none], inf - inf, ones(1, 16, 6, 6))
param w = ones(16, 2, 3, 3)
param clean = ones(1, 16, 6, 6)

train t(steps = 1) {
    y = conv2d(x, w, padding = 1, groups = 8)
    g = grad(sum(conv2d(clean, w, stride = 2, padding = 1, groups = 8) * x[:, :, :3, :3]), clean)
    report(nans = sum(y != y), corner = y[0, 2, 0, 0], gradient_nans = sum(g != g), slope = g[0, 2, 1, 1])
}
