# GPT-2, fine-tuned on a text with LoRA or whole, then sampled. It needs the model (0.5 GB), and your text as input.txt:
#
#   hf download openai-community/gpt2 model.safetensors tokenizer.json config.json --local-dir gpt2
#
# `hf` comes with `pip install huggingface_hub`. To sample without training or a text: tc run --only sample
import nn
import optim
import data

const model = "gpt2"                # the model's folder
const text = "input.txt"
const holdout = 0.01
const rank = 8                      # of LoRA; 0 trains the whole model
const alpha = rank                  # LoRA's change is scaled by alpha / rank
const lr = 1e-3 if rank > 0 else 3e-5
const steps = 200
const batch = 2
const context = 256

const prompt = "ROMEO:"
const tokens = 100
const temperature = 0.8             # 0 takes the likeliest token
const top_k = 40

config = read_json(model + "/config.json")
assert(config.model_type == "gpt2" and config.activation_function == "gelu_new", "this example is for GPT-2")
for key, usual in [["scale_attn_weights", true], ["scale_attn_by_inverse_layer_idx", false]] {
    assert(key not in config or config[key] == usual, "this example has the usual `" + key + "`")
}
const n_layer = config.n_layer
const n_head = config.n_head
const n_embd = config.n_embd
const n_positions = config.n_positions
const vocab_size = config.vocab_size
const pdrop = none                  # one rate for all dropout
const prefix = ""                   # before the file's names; `transformer.` need not be given
attn_pdrop, resid_pdrop, embd_pdrop = [config[key + "_pdrop"] if pdrop == none else pdrop for key in ["attn", "resid", "embd"]]

# GPT-2 stores its matrices as [in, out].
fn projection(inputs, outputs, rank = 0) {
    return nn.LoRALinear(inputs, outputs, rank, alpha, fan_in_fan_out = true)
}

model Attention {
    c_attn = projection(n_embd, 3 * n_embd, rank)
    c_proj = projection(n_embd, n_embd)

    fn forward(x, positions, cache) {
        q, k, v = unbind(rearrange(c_attn(x), "b t (n h d) -> n b h t d", n = 3, h = n_head))
        y = attention(q, k, v, causal = true, dropout = attn_pdrop) if cache == none else cache(q, k, v, positions)
        return c_proj(rearrange(y, "b h t d -> b t (h d)"))
    }
}

model Mlp {
    c_fc = projection(n_embd, 4 * n_embd)
    c_proj = projection(4 * n_embd, n_embd)

    fn forward(x) {
        return c_proj(gelu(c_fc(x), approximate = "tanh"))
    }
}

model Block {
    ln_1 = nn.LayerNorm(n_embd, config.layer_norm_epsilon)
    attn = Attention()
    ln_2 = nn.LayerNorm(n_embd, config.layer_norm_epsilon)
    mlp = Mlp()

    fn forward(x, positions, cache) {
        x += dropout(attn(ln_1(x), positions, cache), resid_pdrop)
        return x + dropout(mlp(ln_2(x)), resid_pdrop)
    }
}

model Gpt2 {
    wte = nn.Embedding(vocab_size, n_embd)
    wpe = nn.Embedding(n_positions, n_embd)
    h = [Block() for layer in range(n_layer)]
    ln_f = nn.LayerNorm(n_embd, config.layer_norm_epsilon)

    fn forward(ids: i32[B, T], positions = arange(T), caches = [none] * n_layer) -> f32[B, T, vocab_size] {
        x = dropout(wte(ids) + wpe(positions), embd_pdrop)
        for block, cache in zip(h, caches) {
            x = block(x, positions, cache)
        }
        return linear(ln_f(x), wte.weight)
    }
}

assert(context <= n_positions, "`context` is longer than the model's " + str(n_positions) + " positions")

net = Gpt2()
adapters = ["*.lora_*"] if rank > 0 else []
# The file may have `transformer.` before its names, and each layer's causal mask as attn.bias.
names = [["^transformer[.]", ""]] if prefix == "" else []
load(net, model, prefix, rename = names, ignore = ["*.attn.bias", "*.attn.masked_bias"], fresh = adapters)

trained = parameters(net, match = adapters) if rank > 0 else net
opt = optim.AdamW(trained, lr = optim.cosine(step, lr, warmup = steps // 20, total = steps))
corpus = data.text(text, tokenizer = model, holdout = holdout)

train fit(data = corpus.train, steps = steps) {
    input x: i32[batch, context]
    input y: i32[batch, context]
    minimize(cross_entropy(net(x), y), opt, clip_norm = 1)
}

eval held_out(data = corpus.holdout, every = 50) {
    input x: i32[batch, context]
    input y: i32[batch, context]
    report(loss = cross_entropy(net(x), y))
}

start = encode(prompt, model)
assert(len(start) > 0, "the prompt is empty: to start from nothing, use <|endoftext|>")
assert(len(start) + tokens <= context, "the prompt's " + str(len(start)) + " tokens and `tokens` more do not fit in `context`")
caches = [nn.KVCache(n_head, context, n_embd // n_head) for layer in range(n_layer)]
state drawn = i32([0])

# Each iteration reads one token: the prompt's, and then the one that the iteration before drew.
eval sample(steps = len(start) + tokens) {
    token = where(iteration < len(start), start[minimum(iteration, len(start) - 1)], drawn)
    print_text(token, model)
    output(tokens = token)
    set drawn = nn.sample(net(token[none], iteration[none], caches)[0], temperature, top_k)
}
