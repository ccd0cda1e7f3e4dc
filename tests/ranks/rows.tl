# Reports which rows it was given.
import optim
import data

const file = "rows.csv"
const lr = 0.1

param w = zeros(10)
opt = optim.SGD(w, lr = lr, momentum = 0.9)

train fit(data = data.csv(file, target = "y", shuffle = false), steps = 3) {
    input x: f32[1, 1]
    input y: f32[1]
    minimize(mse_loss(w[i32(y)], x[:, 0]), opt)
    report(rows = summed(sum(x)))
}
