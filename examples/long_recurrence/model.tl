# Each state comes from the last two, through a Gumbel-softmax choice of branch. The gradient goes
# back through every step, to the input.
import nn
import optim

const batch = 32
const width = 64
const length = 2000

model Cell {
    older    = nn.Linear(width, width, bias = false)
    branches = [nn.Linear(width, width) for i in range(2)]
    chooser  = nn.Linear(width, 2)

    fn forward(a, b) {
        choice = gumbel_softmax(chooser(b))
        change = tanh(older(a) + choice[:, :1] * branches[0](b) + choice[:, 1:] * branches[1](b))
        return b + change / length
    }
}

cell = Cell()
opt  = optim.Adam(cell, lr = 1e-2)

fn advance(states, unused) {
    a, b = states
    return [b, cell(a, b)], none
}

train fit(steps = 20) {
    x = randn(batch, width)
    (a, b), nothing = scan(advance, [x, x], length = length)
    loss = mse_loss(b, x / 2)
    sensitivity = mean(abs(grad(loss, x)))
    minimize(loss, opt, clip_norm = 1.0)
    report(loss = loss, sensitivity = sensitivity)
}
