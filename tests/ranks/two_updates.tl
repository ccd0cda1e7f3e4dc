# N ranks must give what one process gives with N times the `batch`.
import nn
import optim
import data

const batch = 1

a    = nn.Embedding(15, 5)
b    = nn.Linear(5, 5)
opt  = optim.Adam([a, b], lr = 0.05, eps = 1e-3)
rows = data.arrays("../conformance/11_accumulate/data.safetensors", shuffle = false)

train fit(data = rows, steps = 4) {
    input x: i32[batch, 3]
    first = mean((b(a(x)) - 1) ** 2)
    minimize(first, opt)
    second = mean(abs(a(x)) * b(a(x)))
    minimize(second, opt, clip_norm = 0.5)
    report(first = first, second = second)
}
