# With --precision bf16, acc must be 601, as under PyTorch's autocast.
const n = 600
param w = eye(16)
eval e(steps = 1) {
    h = ones(2, 16)
    acc = zeros(2, 16)
    for i in range(n + 1) {
        h = h @ w          # stays exactly 1
        acc = acc + h      # an f32 running sum
    }
    report(acc = mean(acc))
}
