# A decoder with additive attention, written the plain way: it projects the same memory at every step.
import nn
import optim

const batch = 16
const source = 60
const length = 40
const width = 96

model Decoder {
    cell     = nn.GRUCell(width, width)
    keys     = nn.Linear(width, 64, bias = false)
    query    = nn.Linear(width, 64, bias = false)
    coverage = nn.Linear(1, 64, bias = false)
    score    = nn.Linear(64, 1, bias = false)
    out      = nn.Linear(width, width)

    fn forward(memory: f32[B, S, width]) {
        h, context, seen = zeros(B, width), zeros(B, width), zeros(B, S, 1)
        results = []
        for t in range(length) {
            h = cell(context, h)
            energy = tanh(query(h)[:, none] + coverage(seen) + keys(memory))
            weights = softmax(score(energy), dim = 1)
            seen += weights
            context = sum(weights * memory, dim = 1)
            results += [out(context)]
        }
        return stack(results, dim = 1)
    }
}

decoder = Decoder()
opt = optim.Adam(decoder, lr = 1e-2)

train fit(steps = 30) {
    memory = randn(batch, source, width) + randn(batch, 1, width)
    wanted = expand(mean(memory, dim = 1, keepdim = true), [batch, length, width])
    minimize(mse_loss(decoder(memory), wanted), opt)
}
