import data
import nn
import optim

const width = 4

fn thin(x) {
    return dropout(x, 0.1)
}

rows = data.csv("flowers.csv", target = "kind")
net  = nn.Sequential([nn.Linear(2, width), nn.BatchNorm1d(width), tanh, thin, nn.Linear(width, 3)])
opt  = optim.AdamW(net, lr = 0.05)

train fit(data = rows, steps = 9) {
    input x: f32[4, 2]
    input y: i32[4]
    minimize(cross_entropy(net(x), y), opt, clip_norm = 1.0)
}

eval test(data = rows, every = 3) {
    input x: f32[5, 2]
    input y: i32[5]
    logits = net(x)
    report(loss = cross_entropy(logits, y))
    output(logits = logits)
}
