# What --precision bf16 rounds. 1 + 2 ** -10 is not a bf16 number, and 257 is not either.
param fine = eye(8) * (1 + 2 ** -10)
param exact = eye(8)

train t(steps = 1) {
    x = ones(2, 8)
    full_precision {
        kept = x @ fine
    }
    big, one = (256 * x) @ exact, x @ exact
    report(rounded = amax(x @ fine) - 1, kept = amax(kept) - 1, sum = amax(big + one), widened = amax(f32(big) + one))

    count = zeros([])
    for i in range(300) {
        count = count + one[0, 0]
        read = count * 0 if i == 0 else read + count * 0
    }
    report(count = count + read)

    # A running sum that a product reads at each step, and its gradient.
    total, l = zeros(2, 8), 0
    for i in range(300) {
        total = total + one
        l = l + sum(total @ exact)
    }
    report(total = amax(total), slope = amax(grad(l, one)))
}
