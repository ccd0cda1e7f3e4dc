# Ways to write a loss over many classes. None may need the logits whole.
import nn
import optim

const spelling = "cross_entropy"
const biased = false
const batch = 2
const length = 2048
const classes = 128_000
head = nn.Linear(64, classes, bias = biased)
opt = optim.SGD(head)

fn picked(x, y) {
    return gather(x, -1, y[..., none])[..., 0]
}

fn loss_of(logits, y) {
    if spelling == "cross_entropy" {
        return cross_entropy(logits, y)
    } else if spelling == "shifted" {
        return cross_entropy(reshape(f32(logits)[:, :-1], -1, classes), flatten(y[:, 1:]))
    } else if spelling == "by_sequence" {
        return sum([cross_entropy(logits[i], y[i]) for i in range(batch)])
    } else if spelling == "log_softmax" {
        return -mean(picked(log_softmax(logits, -1), y))
    } else if spelling == "shifted_log_softmax" {
        return -mean(picked(log_softmax(logits, -1)[:, :-1], y[:, 1:]))
    } else if spelling == "logsumexp" {
        return mean(logsumexp(logits, -1) - picked(logits, y))
    } else if spelling == "one_hot" {
        return -mean(sum(one_hot(y, classes) * log_softmax(logits, -1), -1))
    } else if spelling == "softmax" {
        return -mean(log(picked(softmax(logits, -1), y)))
    } else if spelling == "by_hand" {
        shifted = logits - detach(amax(logits, -1, keepdim = true))
        return mean(log(sum(exp(shifted), -1)) - picked(shifted, y))
    } else if spelling == "masked" {
        weights = f32(y > 2)
        return sum(cross_entropy(logits, y, reduction = "none") * weights) / sum(weights)
    } else if spelling == "capped" {
        return cross_entropy(logits, y, label_smoothing = 0.1)
    } else if spelling == "z_loss" {
        return cross_entropy(logits, y) + 1e-4 * mean(logsumexp(logits, -1) ** 2)
    } else if spelling == "focal" {
        p = picked(log_softmax(logits, -1), y)
        return -mean((1 - exp(p)) ** 2 * p)
    } else if spelling == "preference" {
        chosen, rejected = chunk(sum(picked(log_softmax(logits, -1), y), -1), 2)
        return -mean(logsigmoid(0.1 * (chosen - rejected)))
    } else if spelling == "binary" {
        return binary_cross_entropy_with_logits(logits, one_hot(y, classes))
    }
    assert(spelling == "transposed", "there is no such spelling")
    return -mean(gather(log_softmax(transpose(logits, 1, 2), 1), 1, y[:, none]))
}

train fit {
    input h: f32[batch, length, 64]
    input y: i32[batch, length]
    logits = head(h)
    if spelling == "capped" {
        logits = 30 * tanh(logits / 30)
    }
    minimize(loss_of(logits, y), opt)
    report(accuracy = mean(argmax(logits, -1) == y))
}
