# One transformer, three amounts of work: --set work=forward, backward or update.
import nn
import optim

const work = "update"
const batch = 8
const context = 256
const width = 256
const vocab = 4096

model Block {
    ln1  = nn.LayerNorm(width)
    qkv  = nn.Linear(width, 3 * width)
    proj = nn.Linear(width, width)
    ln2  = nn.LayerNorm(width)
    mlp  = nn.Sequential([nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width)])

    fn forward(x) {
        q, k, v = [rearrange(t, "b t (h d) -> b h t d", h = 4) for t in chunk(qkv(ln1(x)), 3, dim = -1)]
        x += proj(rearrange(attention(q, k, v, causal = true), "b h t d -> b t (h d)"))
        return x + mlp(ln2(x))
    }
}

net = nn.Sequential([nn.Embedding(vocab, width)] + [Block() for i in range(6)] + [nn.LayerNorm(width), nn.Linear(width, vocab)])
opt = optim.AdamW(net) if work == "update" else none

train fit(steps = 3) {
    input x: i32[batch, context]
    input y: i32[batch, context]
    loss = cross_entropy(net(x), y)
    report(loss = loss)
    if work == "backward" {
        report(gradient = sqrt(sum(stack([sum(g * g) for g in grad(loss, parameters(net))]))))
    } else if work == "update" {
        minimize(loss, opt)
    } else {
        assert(work == "forward", "work is forward, backward or update")
    }
}
