# What a PyTorch user writes on the first day. Each message must be enough to fix the program.
import nn
import optim
import data

model Net {
    up   = nn.Linear(8, 16)
    down = nn.Linear(16, 3)
    fn forward(x) {
        return down(relu(up(x)))
    }
}
net = Net()
x, y = zeros(4, 8), zeros(4, dtype = i32)
---
import torch ### unknown module `torch` ~ data, nn, optim ~ need no import
---
from torch import nn ### write `import nn`
---
class Mine(nn.Module): ### write `model Name(arguments)
---
model Mine(nn.Module) { } ### no base class
---
model Mine {
    fn __init__(width) { } ### body is its constructor
}
---
def forward(x): ### write `fn name(arguments)
---
model Mine {
    self.up = nn.Linear(2, 2) ### write `up` for `self.up`
}
---
model Mine {
    fn forward(self, x) { return x } ### remove it
}
---
layer = nn.Linear(2, 2, bias=False) ### write `false`
---
rows = data.csv('digits.csv', target='y') ### write `"digits.csv"`
---
for i in range(3): ### braces, with no colon
---
with torch.no_grad(): ### `no_grad { ... }`
---
if x is None { } ### write `== none`
---
h = F.relu(x) ### no prefix
---
h = torch.zeros(3) ### no prefix
---
mlp = nn.Sequential(nn.Linear(2, 2), nn.ReLU()) ### list `relu` itself
---
mlp = nn.Sequential([nn.Linear(2, 2), nn.Dropout(0.1)]) ### `dropout(x, 0.1)` ~ wrap it in a `fn`
---
mlp = nn.Sequential([nn.Linear(2, 2), relu()]) ### relu ~ `x`
---
mlp = nn.Sequential(*[Net(), Net()]) ### pass the list itself
---
blocks = nn.ModuleList([Net()]) ### use a plain list
---
w = nn.Parameter(randn(3)) ### `param name =
---
criterion = nn.CrossEntropyLoss() ### `cross_entropy(logits, y)`
---
layer = Linear(2, 2) ### write `nn.Linear`
---
layer = nn.linear(2, 2) ### did you mean `Linear`?
---
layer = nn.Linear(8 / 2, 2) ### must be int, not the float 4.0 ~ `//`
---
layer = nn.Conv2d(3, 8, kernel = 3) ### no argument `kernel` ~ did you mean `kernel_size`?
---
layer = nn.Linear(8) ### needs the argument `out_features`
---
opt = optim.Adam(net.parameters(), lr = 0.1) ### write `parameters(net)`
---
opt = optim.Adam(lr = 0.1) ### write `Adam(net, ...)`
---
opt = optim.Adam(Net, lr = 0.1) ### `net = Net(...)`
---
opt = optim.Adam(net, learning_rate = 0.1) ### no argument `learning_rate` ~ Adam(params, lr = 1e-3
---
w = randn(3)
opt = optim.SGD([w], lr = 0.1) ### `param name = ...`
---
w = randn(3, requires_grad = true) ### requires_grad
---
net = Net().to("cuda") ### `--target`
---
net.eval() ### `eval_mode { ... }`
---
net.down = nn.Linear(16, 5) ### cannot be bound from outside
---
h = x.view(2, 16) ### write `reshape`
---
n = x.size(0) ### `x.shape[0]`
---
h = y.float() ### write `f32(x)`
---
h = x.max(1) ### `amax(x, dim = ...)`
---
h = max(x, 0) ### `maximum(a, b)`
---
h = x.mean ### write `.mean()`
---
x.relu_() ### never change in place
---
x[0] = 1 ### `where(mask, new, old)`
---
layers = []
layers.append(Net()) ### `xs += [x]`
---
layers = [Net(), Net()]
h = layers(x) ### `nn.Sequential`
---
print(x.shape) ### `print` is only allowed inside a block
---
for batch in data.arrays("rows.npz") { } ### a block is one step
---
train fit(epochs = 3) { } ### counted in `steps`
---
train { } ### `train name { ... }`
---
no_grad() { } ### a region has no parentheses
---
train fit {
    input a: f32[B, 8] ### `const batch = 32`
}
---
train fit {
    loss = cross_entropy(net(x), y)
    loss.backward() ### `minimize(loss, opt)`
}
---
opt = optim.SGD(net, lr = 0.1)
train fit {
    opt.zero_grad() ### `minimize(loss, opt)`
}
---
train fit {
    report(loss = mean(net(x)).item()) ### `report(name = x)`
}
---
train fit {
    if mean(net(x)) > 0 { } ### `where(condition, a, b)`
}
---
train fit {
    if step % 100 == 0 { } ### known at compile time
}
---
train fit {
    h = nn.Linear(8, 2)(x) ### making a parameter is not allowed inside a step ~ at top level
}
---
opt = optim.SGD(net, lr = 0.1)
train fit {
    minimize((net(x) - 1) ** 2, opt) ### must be a scalar, not f32[4, 3] ~ `mean`
}
---
opt = optim.SGD(net, lr = 0.1)
minimize(mean(net(x)), opt) ### only allowed inside a block
---
fn double(h) {
    h * 2 ### warning ~ `return` it
}
z = double(x) + 1 ### without `return`
---
model Deep {
    first = nn.Linear(8, 5)
    second = nn.Linear(6, 2)
    fn forward(h) {
        return second(first(h)) ### f32[4, 5] ~ f32[2, 6] ~ in `deep.second(f32[4, 5])` of Linear ~ z = deep(x)
    }
}
deep = Deep()
z = deep(x)
---
mlp = nn.Sequential([nn.Linear(8, 5), relu, nn.Linear(6, 2)])
z = mlp(x) ### in `mlp.2(f32[4, 5])` of Linear
---
z = cross_entropy(net(x), f32(y)) ### i32
