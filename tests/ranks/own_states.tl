# Each rank's statistics are its own, and the loss depends on them, so a resume must keep them all.
import nn
import optim

const steps = 100000

net = nn.Sequential([nn.Linear(5, 7), nn.BatchNorm1d(7), relu, nn.Linear(7, 3)])
opt = optim.AdamW(net, lr = 0.01)
state centre = zeros(5)

train fit(steps = steps) {
    input x: f32[4, 5]
    set centre = 0.99 * centre + 0.01 * mean(x, dim = 0)
    minimize(mse_loss(dropout(net(x - centre), 0.1), x[:, :3]), opt)
}
