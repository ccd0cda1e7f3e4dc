# Makes the same operands and weighted sums as record.py. The two files must agree.

# Pseudo-random ints below the prime 8191, from arithmetic that cannot overflow an i32 at the tests' sizes.
fn hashed(shape, seed) {
    i = arange(flatten(zeros(shape)).shape[0]) + 1 + 37 * seed
    return reshape((i * i % 8191 * (i * 2731 % 8191) + i * 5003) % 8191, shape)
}

# Pseudo-random floats in (-2, 2), none of them 0.
fn noise(shape, seed) {
    return (hashed(shape, seed) - 4095.5) / 2048
}

# A checksum of x: a weighted sum, in which NaN, inf and -inf count as 3, 5 and -7.
fn total(x) {
    x = f32(x)
    finite = where(x != x, 3, where(x == inf, 5, where(x == -inf, -7, x)))
    return sum(finite * noise(x.shape, 0))
}

# The checksum of the gradient of total(y) by x. Unlike `grad`, it gives 0 if no gradient reaches x.
fn slope(y, x) {
    return total(grad(total(y) + 0 * sum(x), x))
}
