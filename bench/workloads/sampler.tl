# What sampling one token costs a model of SmolLM2-135M's sizes: each weight is read once, by a single row. It is a train
# block, so that a run times its steps.
import nn

const format = "f32"

const width = 576
const inner = 1536

model Layer {
    mix = nn.Linear(width, 2 * width + 384, bias = false)  # as many weights as attention has
    gate = nn.Linear(width, inner, bias = false)
    up = nn.Linear(width, inner, bias = false)
    down = nn.Linear(inner, width, bias = false)

    fn forward(x) {
        x += mean(mix(rms_norm(x)))
        return x + down(silu(gate(rms_norm(x))) * up(rms_norm(x)))
    }
}

table = nn.Embedding(49152, width)
body = nn.Sequential([Layer() for i in range(30)])
store([table, body], format)

train fit {
    input x: i32[1]
    report(token = sum(argmax(linear(body(table(x)), table.weight), -1)))
}
