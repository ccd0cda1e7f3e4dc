# A network's outputs, summed over all steps. In PyTorch, `total += y` would keep every step's graph.
import nn

const batch = 32

net = nn.Sequential([nn.Conv2d(3, 16, 3), relu, nn.Conv2d(16, 16, 3), relu])
state total = zeros(batch, 16)

train collect(steps = 200) {
    input x: f32[batch, 3, 32, 32]
    y = mean(net(x), dim = [2, 3])
    set total += y
    report(average = mean(total) / (step + 1))
}
