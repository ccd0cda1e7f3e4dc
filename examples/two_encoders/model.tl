# Two encoders share their upper layers. Each direction of a contrastive loss has an update of its own.
import nn
import optim

const batch = 256
const width = 256

model Residual {
    norm = nn.LayerNorm(width)
    mlp  = nn.Sequential([nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width)])
    fn forward(x) {
        return x + mlp(norm(x))
    }
}

model Encoder(features, shared) {
    stem = nn.Linear(features, width)
    own  = nn.Sequential([Residual() for i in range(2)])
    head = nn.Linear(width, 64)
    fn forward(x: f32[B, features]) {
        codes = head(shared(own(stem(x))))
        return normalize(codes, dim = -1)
    }
}

loss info_nce(scores: f32[B, B]) {
    return cross_entropy(scores, arange(B))
}

fn direction(queries: f32[B, D], keys: f32[B, D]) {
    scores = queries @ keys.T / 0.07
    no_grad {
        top1 = mean(argmax(scores, dim = 1) == arange(B))
    }
    return info_nce(scores), top1
}

trunk  = nn.Sequential([Residual() for i in range(2)])
images = Encoder(48, trunk)
texts  = Encoder(32, trunk)
opt    = optim.AdamW([images, texts], lr = 1e-3)
state lens = randn(32, 48) / 6

train fit(steps = 30) {
    # A pair is two views of the same random thing.
    text = randn(batch, 32)
    image = tanh(text @ lens)
    loss_it, top1_it = direction(images(image), texts(text))
    minimize(loss_it, opt)
    loss_ti, top1_ti = direction(texts(text), images(image))
    minimize(loss_ti, opt)
    report(loss_it = loss_it, loss_ti = loss_ti, top1_it = top1_it, top1_ti = top1_ti)
}
