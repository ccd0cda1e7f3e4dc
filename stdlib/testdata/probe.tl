# The operands and the weighted sums of record.py.

fn hashed(shape, seed) {
    i = arange(flatten(zeros(shape)).shape[0]) + 1 + 37 * seed
    return reshape((i * i % 8191 * (i * 2731 % 8191) + i * 5003) % 8191, shape)
}

fn noise(shape, seed) {
    return (hashed(shape, seed) - 4095.5) / 2048
}

fn total(x) {
    x = f32(x)
    finite = where(x != x, 3, where(x == inf, 5, where(x == -inf, -7, x)))
    return sum(finite * noise(x.shape, 0))
}

# Unlike `grad`, it gives zeros where y is cut off from x.
fn slope(y, x) {
    return total(grad(total(y) + 0 * sum(x), x))
}
