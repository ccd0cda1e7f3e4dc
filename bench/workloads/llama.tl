# A model with the sizes of Llama 3.1 8B, on random tokens. `rank = 0` trains all of it.
import nn
import optim

const batch = 2
const context = 2048
const rank = 8
const frozen = "f32"  # how the layers' frozen weights are stored; the embedding and the head then take bf16
const trained = "f32"  # how the weights are stored when all are trained
const bits = 32  # of the optimizer's state
const clip = none

const layers = 32
const heads = 32
const kv_heads = 8
const width = 4096
const inner = 14_336
const vocab = 128_256
const head_dim = width // heads

fn projection(inputs, outputs) {
    return nn.LoRALinear(inputs, outputs, rank, bias = false)
}

model Layer {
    norm1 = nn.RMSNorm(width)
    q = projection(width, width)
    k = projection(width, kv_heads * head_dim)
    v = projection(width, kv_heads * head_dim)
    o = projection(width, width)
    norm2 = nn.RMSNorm(width)
    gate = projection(width, inner)
    up = projection(width, inner)
    down = projection(inner, width)

    fn forward(x) {
        h = norm1(x)
        queries, keys, values = [rearrange(project(h), "b t (h d) -> b h t d", d = head_dim) for project in [q, k, v]]
        y = attention(nn.rotary(queries), nn.rotary(keys), values, causal = true)
        x += o(rearrange(y, "b h t d -> b t (h d)"))
        h = norm2(x)
        return x + down(silu(gate(h)) * up(h))
    }
}

model Llama {
    embed = nn.Embedding(vocab, width, std = 0.02)
    body = nn.Sequential([Layer() for i in range(layers)])
    norm = nn.RMSNorm(width)
    head = nn.Linear(width, vocab, bias = false)

    fn forward(ids) {
        return head(norm(body(embed(ids))))
    }
}

net = Llama()
if rank == 0 and trained != "f32" {
    store(net, trained)
}
if rank > 0 and frozen != "f32" {
    store(parameters(net.body, exclude = ["*.lora_*", "*.norm*"]), frozen)
    store([net.embed, net.head], "bf16")
}

learned = parameters(net, match = "*.lora_*") if rank > 0 else net
opt = optim.AdamW(learned, lr = 1e-4) if bits == 32 else optim.AdamW(learned, lr = 1e-4, bits = bits)

train fit {
    input x: i32[batch, context]
    input y: i32[batch, context]
    minimize(cross_entropy(net(x), y), opt, clip_norm = clip)
}
