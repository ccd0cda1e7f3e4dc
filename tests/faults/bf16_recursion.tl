# A recursion on logarithms, as in CTC. With --precision bf16 the loss must stay within 1% of f32's 1814.9, as it does under
# PyTorch's autocast.
import nn
import optim
net = nn.Linear(16, 12)
opt = optim.SGD(net, lr = 0)
train fit(steps = 1) {
    e = f32(log_softmax(f32(net(randn(1000, 16))), -1))
    alpha = zeros(12)
    for t in range(1000) { alpha = f32(logsumexp(stack([alpha, roll(alpha, 1)]), dim = 0) + e[t]) }
    l = -mean(alpha)
    report(loss = l, grad_norm = norm(grad(l, net.weight)))
    minimize(l, opt)
}
