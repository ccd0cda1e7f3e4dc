# The comments give PyTorch's values.
eval e(steps = 1) {
    z = f32(iteration)
    report(cumsum_1e6_tenths = cumsum(full([1_000_000], 0.1) + z, 0)[-1])   # PyTorch CPU: 100000
    report(floordiv = (z + 1) // 0.1, mod = (z + 1) % 0.1)                   # PyTorch: 9, 0.1
    report(mod_big = (z + 1e10) % 3)                                        # PyTorch: 1
    t = (f32(arange(1_000_000)) + z) % (2 * pi)
    report(negative = sum(t < 0), past = sum(t > 2 * pi))                    # PyTorch: 0, 0
}
