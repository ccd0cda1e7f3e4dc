# The mistakes that the language promises to catch, and the rules of its statements.
import nn
import optim
import data

net = nn.Linear(3, 2)
state total = zeros(2)
x = ones(4, 3)
---
train fit {
    total += sum(net(x), dim = 0) ### `total` is a state ~ use `set total += ...`
}
---
fn f() {
    total = zeros(2) ### use `set total = ...`
}
f()
---
total = 3 ### use `set total = ...`
---
train fit {
    for p in parameters(net) {
        p -= 0.1 ### `p` is a parameter ~ `set p -= ...`
    }
}
---
fn bump(s) {
    s += 1 ### warning ~ `set s = ...`
}
train fit { bump(total) }
---
# An argument may be bound again, and so may a loop's name once the loop is over.
fn twice(h) {
    h += h
    return h
}
train fit {
    for p in parameters(net) { }
    p = twice(total)
}
---
z = mse_loss(net(x), zeros(4)) ### [4, 2] ~ [4]
---
z = zeros(4, 1) - zeros(4) ### warning ~ [4, 4]
---
q = zeros(4, 2, 4, 8)
z = attention(q, q, q, mask = ones(4, 4) > 0) ### warning ~ mask
---
q = zeros(3, 2, 4, 8)
z = attention(q, q, q, mask = f32(ones(4, 4) > 0)) ### warning ~ mask
---
z = x < 1 & x > 0 ### add parentheses
---
opt = optim.SGD(net)
train fit {
    no_grad { loss = mean(net(x)) }
    minimize(loss, opt) ### reaches none ~ `no_grad` cuts
}
---
train fit {
    minimize(mean(detach(net(x))), optim.SGD(net)) ### `detach` cuts
}
---
train fit {
    minimize(mean(argmax(net(x), dim = -1) == 1), optim.SGD(net)) ### `argmax(net(x), dim = -1)` cuts
}
---
train fit {
    minimize(mean(x), optim.SGD(net)) ### reaches none ~ not computed from them
}
---
spare = nn.Linear(1, 1)
opt = optim.SGD([net, spare]) ### warning ~ 2 parameters ~ spare.weight, spare.bias
train fit { minimize(mean(net(x)), opt) }
---
opt = optim.SGD(net) ### warning ~ no `minimize` uses it
train fit { }
---
train fit {
    report(a = 1)
    report(a = 2) ### `a` twice
}
---
z = totl ### did you mean `total`?
---
z = net.wieght ### did you mean `weight`?
---
fn f(scale = 1) { }
f(scael = 2) ### did you mean `scale`?
---
train fit {
    z = late ### bound here, later
}
late = 1
---
opt = optim.SGD(net)
train fit {
    h = net(x)
    minimize(mean(h), opt)
    minimize(sum(h * h), opt) ### outdated value of `net.
}
---
train fit {
    minimize(mean(net(x)), [optim.SGD(net), optim.SGD(net.bias)]) ### train `net.bias` ~ disjoint
}
---
eval test {
    minimize(mean(net(x)), optim.SGD(net)) ### not allowed in an eval block
}
---
train fit {
    minimize(mean(net(x)), optim.SGD(net))
    set net.bias = zeros(2) ### trained by an optimizer
}
---
train fit {
    set total = zeros(3) ### f32[2] ~ f32[3]
}
---
train fit {
    old = total
    set old = zeros(2) ### snapshot
}
---
train fit {
    set total[0] = 1 ### set whole
}
---
train fit { }
train more { } ### at most one train block
---
train fit {
    input a: f32[4, 3]
    input b: i32[5] ### f32[4, 3] ~ i32[5]
}
---
train fit(data = data.csv("a.csv", target = "y")) {
    input labels: i32[5] ### `x` and `y`
}
---
eval test(data = data.text("a.txt").holdout) { } ### `holdout = 0.1`
---
train fit {
    output(a = x) ### only allowed in an eval block
}
---
train fit {
    report(a = x) ### must be a scalar
}
---
train fit {
    z = iteration ### only in an eval block
}
---
loss wide(h) {
    return h ### must return an f32 scalar
}
z = wide(x)
---
fn f(a: f32[B, D], b: f32[B, 2 * D]) { }
f(x, x) ### `b` must be f32[4, 6], not a tensor f32[4, 3] ~ `2 * D` is 6
---
fn f(a) -> i32[...] {
    return a ### the result of `f` must be i32[...]
}
z = f(x)
---
fn f(a: Tensor) { } ### not a type
f(x)
---
model M {
    scale = 2
    fn forward(h) {
        scale = 3 ### hide a field of M
    }
}
M()(x)
---
model M {
    for i in range(2) { }
}
z = M().i ### no field `i`
---
z = parameters(net, match = "bias") ### matches no name ~ "*bias*"
---
load(net, "w.safetensors", fresh = ["head.*"]) ### matches no name
---
param n = arange(3) ### must be f32
---
const c = 1
c = 2 ### cannot be bound again
---
const c = zeros(1) ### known at compile time
---
fn f() { }
fn f() { } ### declared twice
---
optimizer Heavy {
    fn update(p, g) {
        state m = g ### cannot depend on the gradient
        return p - m
    }
}
train fit { minimize(sum(net(x) ** 2), Heavy(net)) }
---
optimizer Mute {
    fn update(p, g) { }
}
train fit { minimize(mean(net(x)), Mute(net)) } ### must return the new value
---
import "missing.tl" ### cannot read missing.tl
---
import "model.tl" ### imports itself
---
assert(x.ndim == 3, "x needs three axes") ### error: x needs three axes
---
a, b = [1, 2, 3] ### into 2 names
---
z = [1, 2][2] ### outside a list of 2 items
---
z = 1 // 0 ### division by zero
---
return 1 ### only allowed in a function
---
mean = mean(x)
z = mean(x) ### hides the built-in `mean`
---
param early = 1
param fixed = 1
train fit {
    cost = early * fixed
    minimize(cost, optim.SGD(early))
    by = grad(cost, [early, fixed]) ### outdated value of `early` ~ call `grad` before
}
---
fn add(sum, item) { return sum + item, none }
z = scan(add, 0.0, x) ### only allowed inside a block
---
fn add(sum, item) { return sum + item, none }
train fit { z = scan(add, 0.0, x) } ### starts as f32[] ~ keeps its types and shapes
---
fn add(sum, item) { return sum + item }
train fit { z = scan(add, x[0], x) } ### must return `carry, y` ~ `return carry, none`
---
fn keep(carry, item) { return carry, item }
train fit { z = scan(keep, none, [zeros(4), zeros(5)]) } ### the first of `xs` is f32[4] ~ cannot slice f32[5]
---
fn keep(carry, item) { return carry, item }
train fit { z = scan(keep, none, zeros(4), length = 5) } ### `length` is 5
---
fn keep(carry, item) { return carry, item }
train fit { z = scan(keep, none, [x, 2]) } ### i32[] has none
---
fn keep(carry, item) { return carry, item }
train fit { z = scan(keep, x, none) } ### needs `xs` or a `length`
---
train fit { z = scan(x, x, x) } ### takes a function first
---
fn count(carry, item) {
    set total += 1 ### `set` is not allowed in the function of a `scan` ~ in the carry
    return carry, none
}
train fit { z = scan(count, none, x) }
---
fn log_each(carry, item) {
    report(each = sum(item)) ### `report` is not allowed in the function of a `scan`
    return carry, none
}
train fit { z = scan(log_each, none, x) }
