# A small transformer learns to sort digits. It draws its own data, so it needs no files.
import nn
import optim

const batch = 64
const length = 12
const width = 64
const steps = 600

model Block {
    ln1  = nn.LayerNorm(width)
    qkv  = nn.Linear(width, 3 * width)
    proj = nn.Linear(width, width)
    ln2  = nn.LayerNorm(width)
    mlp  = nn.Sequential([nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width)])

    fn forward(x: f32[B, T, width]) {
        q, k, v = [rearrange(t, "b t (h d) -> b h t d", h = 4) for t in chunk(qkv(ln1(x)), 3, dim = -1)]
        x += proj(rearrange(attention(q, k, v), "b h t d -> b t (h d)"))
        return x + mlp(ln2(x))
    }
}

model Sorter {
    digits = nn.Embedding(10, width, std = 0.1)
    param positions = 0.1 * randn(length, width)
    blocks = nn.Sequential([Block() for i in range(2)])
    norm = nn.LayerNorm(width)
    head = nn.Linear(width, 10)

    fn forward(x: i32[B, length]) -> f32[B, length, 10] {
        return head(norm(blocks(digits(x) + positions)))
    }
}

# Random rows of digits, and the same rows from largest to smallest.
fn puzzles() {
    x = randint(0, 10, [batch, length])
    return x, topk(x, length)[0]
}

net = Sorter()
opt = optim.AdamW(net, lr = optim.cosine(step, 3e-3, warmup = 30, total = steps))

train fit(steps = steps) {
    x, y = puzzles()
    minimize(cross_entropy(net(x), y), opt)
}

eval test(steps = 8, every = 100) {
    x, y = puzzles()
    right = argmax(net(x), dim = -1) == y
    report(digits_right = mean(right), rows_right = mean(sum(right, dim = 1) == length))
}
