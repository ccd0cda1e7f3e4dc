# What an update can hold. N ranks must give what one process gives with N times the `batches`.
import nn
import optim
import data

const batches = 1
const wide = 2          # 4201 makes a gradient that is a bucket by itself
const weighted_loss = true

# A trust ratio: sums over whole tensors.
optimizer Trust(lr) {
    fn update(p, g) {
        state m = zeros_like(p)
        state most = abs(p)
        set m = 0.9 * m + g
        set most = maximum(most, abs(m))
        direction = m / (most + 0.1)
        return p - lr * direction * sqrt(sum(p * p) + 1) / sqrt(sum(direction * direction) + 1)
    }
}

# Needs a matrix's shape, and draws noise.
optimizer Rows(lr) {
    fn update(p, g) {
        state m = zeros_like(p)
        set m = 0.5 * m + g
        return p - lr * (m - mean(m, dim = -1, keepdim = true)) + 1e-3 * randn_like(p)
    }
}

table = nn.Embedding(256, 7)
mix   = nn.Linear(7, 8)
head  = nn.Linear(8, 256)
extra = nn.Embedding(256, wide)
param gain = 1.0
state count = 0
opts  = [Trust([table, gain], lr = 0.01), Rows(mix, lr = 0.1), optim.AdamW(head, lr = 0.01, eps = 1e-3),
         optim.SGD(extra, lr = 100, momentum = 0.5)]
text  = data.text("everything.tl", holdout = 0.2)

fn predict(x) {
    return head(dropout(tanh(mix(table(x) * gain + mean(extra(x), dim = -1, keepdim = true))), 0.2))
}

train fit(data = text.train, steps = 3, accumulate = batches) {
    input x: i32[2, 8]
    input y: i32[2, 8]
    loss = cross_entropy(predict(x), y)
    minimize(loss, opts, clip_norm = 0.3 + 0.01 * detach(loss), weight = sum(x > 100) if weighted_loss else none)
    report(loss = loss, spaces = summed(sum(x == 32)), by_e = weighted(loss, sum(x == 101)))
    report(after = cross_entropy(predict(x), y), gain = summed(gain))
}

eval validate(data = text.holdout, every = 2) {
    input x: i32[5, 8]
    input y: i32[5, 8]
    logits = predict(x)
    report(loss = cross_entropy(logits, y), rows = summed(x.shape[0]))
    output(x = x, draws = rand(x.shape[0]) + iteration, best = amax(logits, dim = -1))
}

eval in_order(data = text.holdout) {
    input x: i32[5, 8]
    set count = (count * 3 + sum(x)) % 1000
    output(count = count, last = true)
}
