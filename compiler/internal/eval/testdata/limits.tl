# Nothing hangs the compiler or exhausts its memory.
import nn
---
fn f(n) { return f(n + 1) } ### nested more than the limit ~ more calls left out
f(0)
---
model M { inner = M() } ### nested more than the limit
m = M()
---
xs = range(10 ** 12) ### longer than the limit
---
xs = range(-9223372036854775807, 9223372036854775807) ### longer than the limit
---
xs = [0] * 10 ** 12 ### longer than the limit
---
xs = [0]
for i in range(100) { xs += xs } ### longer than the limit
---
s = "a"
for i in range(100) { s += s } ### longer than the limit
---
n = 9 ** 9 ** 9 ### does not fit in 64 bits
---
xs = range(100_000)
for i in xs { for j in xs { } } ### limit of 20000000 steps
---
xs = []
for i in range(100_000) { xs = [xs] } ### more than the limit
---
x = zeros(2 ** 30, 2 ** 30) ### 2^40 elements
---
x = zeros(2000)
for i in range(1_000_000) { n = len(unbind(x)) } ### more than the limit
---
train fit {
    x = ones(2)
    for i in range(1_000_000) { x = tanh(x) * x + 1 } ### 1000000 iterations of this loop ~ limit of 2000000
}
---
train fit {
    x = ones(2)
    for i in range(1000) { ### 1000 iterations of this loop
        for j in range(1000) { x = tanh(x) * x + 1 }
    }
}
---
layers = [nn.Linear(2, 2) for i in range(1_000_000)] ### iterations of this loop
---
# A loop may build a long list, one item at a time.
fn squares(n) {
    xs = []
    for i in range(n) { xs += [i * i] }
    return xs
}
assert(len(squares(100_000)) == 100_000)
