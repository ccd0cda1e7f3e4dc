# A row that is hidden by a large finite number, as left padding is. Four equal weights give 0.25 both ways.
const hidden = -1e9
param q = ones(1, 1, 1, 2)
param k = zeros(1, 1, 4, 2)
param v = ones(1, 1, 4, 2)

train fit(steps = 1) {
    mask = full([1, 1, 1, 4], hidden)
    fused = attention(q, k, v, mask = mask)
    written = softmax(q @ k.T * rsqrt(2) + mask, -1) @ v
    report(fused = mean(grad(sum(fused), v)), written = mean(grad(sum(written), v)))
}
