# A state that attention reads through a view, and that is set before the backward pass reads it again.
import optim
state s = randn(3, 3)
state t = randn(3, 3)
param p = randn(3, 3)
opt = optim.SGD(p)
train fit(steps = 1) {
    q = p[none, none]
    k = flip(s, 1)[none, none]
    v = attention(q, k, k)
    set s = t
    minimize(mean(sin(v)), opt)
}
