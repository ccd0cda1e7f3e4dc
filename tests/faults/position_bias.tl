# The bias would take 4 GiB, but it follows from indices alone and need never be whole.
import optim

const biased = true
const T = 16_384
param x = randn(1, 4, T, 16)
opt = optim.SGD(x)

train fit {
    i = arange(T)
    bias = tensor([0.5, 0.25, 0.125, 0.0625])[none, :, none, none] * (i[none] - i[:, none])
    minimize(mean(attention(x, x, x, mask = bias if biased else none, causal = true) ** 2), opt)
}
