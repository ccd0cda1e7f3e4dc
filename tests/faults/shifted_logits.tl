# Logits that are sliced after they are made need no more memory than those that are not.
import nn
import optim

const other = false
head = nn.Linear(64, 128_000, bias = false)
opt = optim.SGD(head)

train fit {
    input h: f32[2, 2048, 64]
    input y: i32[2, 2048]
    if other {
        minimize(cross_entropy(head(h[:, :-1]), y[:, 1:]), opt)
    } else {
        minimize(cross_entropy(head(h)[:, :-1], y[:, 1:]), opt)
    }
}
