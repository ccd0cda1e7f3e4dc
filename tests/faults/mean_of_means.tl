# One batch counts 1 label and the other 3. w0 is 0, where one batch of all six gives -0.25.
# That needs a warning which names `weight =`.
import optim
import data

const weigh = false
param w = zeros(2)
opt = optim.SGD(w, lr = 1)

train fit(data = data.csv("labels.csv", target = "y", shuffle = false), steps = 1, accumulate = 2) {
    input y: i32[3]
    minimize(cross_entropy(expand(w, 3, 2), y), opt, weight = sum(y != -100) if weigh else none)
}

eval after(steps = 1) {
    report(w0 = w[0])
}
