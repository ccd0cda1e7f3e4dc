# Compile-time values. Every program here is right.
import nn
---
assert([7 // 2, -7 // 2, 7 // -2, -7 % 2, 7 % -2, 2 ** 10, -2 ** 2, (-1) ** (10 ** 12)] ==
       [3, -4, -4, 1, -1, 1024, -4, 1])
assert([7 / 2, 2 ** -1, 7.5 // 2, -7.5 % 2, 1e-3, .5, 1., 50_257] == [3.5, 0.5, 3, 0.5, 0.001, 0.5, 1, 50257])
assert([true + true, 6 & 3, 6 | 3, ~5, true & false, ~true] == [2, 2, 7, -6, false, false])
assert([int(-2.7), int("3"), float(2), min(3, 1.5, 2), max([1, 4]), sqrt(64), abs(-2), sum([1, 2])] ==
       [-2, 3, 2, 1.5, 4, 8, 2, 3])
assert(str(4 / 2) + str(4 // 2) + str([1, "a", none]) == "2.02[1, \"a\", none]")
assert(pi > 3.14 and -inf < 0 and 1 != "1" and f32 == zeros(1).dtype)
---
assert((none or 3) == 3 and (0 and 1 // 0) == 0 and not [] and not 0 and not none)
assert(relu and nn.Linear(1, 1) and nn.Sequential([]))
assert(zeros(2) != none and not (zeros(2) == none))
assert(2 in [1, 2] and "a" not in ["b"])
---
xs = range(6)
assert([xs[-1], xs[1:3], xs[:-4], xs[::-2], xs[4:1:-1], xs[9:], xs[-9:1]] ==
       [5, [1, 2], [0, 1], [5, 3, 1], [4, 3, 2], [], [0]])
assert(range(5, 0, -2) == [5, 3, 1] and range(2, 2) == [] and reversed([1, 2]) == [2, 1] and [1] * 2 == [1, 1])
assert([i * a + b for i, (a, b) in enumerate(zip([1, 2, 3], [4, 5])) if i != 9] == [4, 7])
assert([[a, b] for a in range(2) for b in range(a + 1)] == [[0, 0], [1, 0], [1, 1]])
---
# Lists never change, though they share memory.
a = [1] + [2] + [3]
b, c, d = a + [4], a + [5], a[:2] + [6]
e = b[:3] + [7]
assert([a, b, c, d, e] == [[1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 5], [1, 2, 6], [1, 2, 3, 7]])
---
# Blocks open no scope; functions and comprehensions do.
for i in range(3) {
    if i == 0 { a = 1 } else if i == 1 { b = 2 }
    else { no_grad { c = 3 } }
}
fn f() { a = 9 }
f()
z = [a for a in [7]]
assert([a, b, c, i] == [1, 2, 3, 2])
---
assert(fib(10) == 55 and first_odd([2, 3, 5]) == 3 and adder(2)(3) == 5 and
       pair(b = 1, a = 2) == [2, 1] and pair(4) == [4, 5])
fn fib(n: int) -> int { return n if n < 2 else fib(n - 1) + fib(n - 2) }
fn first_odd(xs) {
    for x in xs { if x % 2 { return x } }
}
fn adder(n) {
    fn add(m) { return n + m }
    return add
}
fn pair(a, b = a + 1) { return a, b }
---
const W = 3
fn sizes(a: f32[2 * B, _], b: i32[B, ..., D], c: f32[W] = none, scale = D * 10) -> list { return B, D, scale }
assert(sizes(zeros(4, 9), zeros(2, 7, 8, 5, dtype = i32)) == [2, 5, 50])
---
model M(width, depth = 2) {
    width = 2 * width
    layers = nn.Sequential([nn.Linear(width, width) for i in range(depth)])
    fn last(x) { return layers[-1](x) }
    fn forward(x) { return last(layers[:-1](x)) }
}
model, loss, input, state, set, train, checkpoint = M(2), 1, 2, 3, 4, 5, 6
assert(model.width == 4 and len(model.layers) == 2 and model.layers.0.weight.shape == [4, 4])
assert(model(zeros(3, 4)).T.gelu().reshape(2, -1).shape == [2, 6])
assert(len([p for p in parameters(model) if p not in parameters(model.layers[0])]) == 2)
---
fn mode() { return training }
train fit {
    no_grad { assert(mode()) }
    eval_mode { assert(not mode()) }
    assert(mode())
}
eval test { assert(not mode()) }
