# Both ratios are 1 in PyTorch.
param x = tensor([-1e-8, -1e-7])

eval e(steps = 1) {
    ratio = elu(x) / x
    report(first = ratio[0], second = ratio[1])
}
