# SmolLM2, a Llama-style model, fine-tuned with LoRA or whole, then asked a question. It needs the model (0.3 GB), and your text as
# input.txt, or `--set pairs=FILE` with prompts and their completions:
#
#   hf download HuggingFaceTB/SmolLM2-135M-Instruct model.safetensors tokenizer.json config.json --local-dir SmolLM2-135M-Instruct
#
# `hf` comes with `pip install huggingface_hub`. To ask without training or a text: tc run --only sample
import nn
import optim
import data

const model = "SmolLM2-135M-Instruct"   # the model's folder
const text = "input.txt"
const pairs = none                      # or, in place of the text, a file with the columns `prompt` and `completion`
const holdout = 0.01
const rank = 8                          # of LoRA; 0 trains the whole model
const alpha = rank                      # LoRA's change is scaled by alpha / rank
const frozen = "f32"                    # how LoRA's frozen layers are stored: "bf16", "int8" or "nf4" take less
const lr = 1e-3 if rank > 0 else 3e-5
const steps = 200
const batch = 2
const context = 256

# The model's chat template.
const user = "<|im_start|>user\n"
const end = "<|im_end|>"
const assistant = end + "\n<|im_start|>assistant\n"

const question = "Why is the sky blue?"
const prompt = user + question + assistant
const tokens = 100
const temperature = 0.6                 # 0 takes the likeliest token
const top_k = 40

config = read_json(model + "/config.json")

fn setting(key, otherwise) {
    return config[key] if key in config and config[key] != none else otherwise
}

const num_hidden_layers = config.num_hidden_layers
const num_attention_heads = config.num_attention_heads
const num_key_value_heads = setting("num_key_value_heads", num_attention_heads)
const hidden_size = config.hidden_size
const head_dim = setting("head_dim", hidden_size // num_attention_heads)
const intermediate_size = config.intermediate_size
const vocab_size = config.vocab_size
const rms_norm_eps = config.rms_norm_eps
const tie_word_embeddings = setting("tie_word_embeddings", false)
const eos_token_id = setting("eos_token_id", -1)    # which may be a list
rope = setting("rope_parameters", config)   # transformers 5 gives them an object of their own
const rope_theta = float(rope.rope_theta if "rope_theta" in rope else 10_000)

scaled = setting("rope_scaling", none) != none or ("rope_type" in rope and rope.rope_type != "default")
assert(not scaled, "this example has no `rope_scaling`")
assert(setting("sliding_window", context) >= context, "this example has no `sliding_window`, so `context` must fit in it")
assert(config.model_type in ["llama", "mistral"] and config.hidden_act == "silu", "this example is for a Llama")

fn projection(inputs, outputs, rank = 0) {
    return nn.LoRALinear(inputs, outputs, rank, alpha, bias = false)
}

model Attention {
    q_proj = projection(hidden_size, num_attention_heads * head_dim, rank)
    k_proj = projection(hidden_size, num_key_value_heads * head_dim)
    v_proj = projection(hidden_size, num_key_value_heads * head_dim, rank)
    o_proj = projection(num_attention_heads * head_dim, hidden_size)

    fn forward(x, positions, cache) {
        q, k, v = [rearrange(project(x), "b t (h d) -> b h t d", d = head_dim) for project in [q_proj, k_proj, v_proj]]
        q, k = nn.rotary(q, positions, rope_theta), nn.rotary(k, positions, rope_theta)
        y = attention(q, k, v, causal = true) if cache == none else cache(q, k, v, positions)
        return o_proj(rearrange(y, "b h t d -> b t (h d)"))
    }
}

model Mlp {
    gate_proj = projection(hidden_size, intermediate_size)
    up_proj = projection(hidden_size, intermediate_size)
    down_proj = projection(intermediate_size, hidden_size)

    fn forward(x) {
        return down_proj(silu(gate_proj(x)) * up_proj(x))
    }
}

model Layer {
    input_layernorm = nn.RMSNorm(hidden_size, rms_norm_eps)
    self_attn = Attention()
    post_attention_layernorm = nn.RMSNorm(hidden_size, rms_norm_eps)
    mlp = Mlp()

    fn forward(x, positions, cache) {
        x += self_attn(input_layernorm(x), positions, cache)
        return x + mlp(post_attention_layernorm(x))
    }
}

model Decoder {
    embed_tokens = nn.Embedding(vocab_size, hidden_size)
    layers = [Layer() for layer in range(num_hidden_layers)]
    norm = nn.RMSNorm(hidden_size, rms_norm_eps)

    fn forward(ids, positions, caches) {
        x = embed_tokens(ids)
        for layer, cache in zip(layers, caches) {
            x = layer(x, positions, cache)
        }
        return norm(x)
    }
}

model Llama {
    model = Decoder()
    lm_head = model.embed_tokens if tie_word_embeddings else projection(hidden_size, vocab_size)

    fn forward(ids: i32[B, T], positions = arange(T), caches = [none] * num_hidden_layers) -> f32[B, T, vocab_size] {
        return linear(model(ids, positions, caches), lm_head.weight)
    }
}

net = Llama()
adapters = ["*.lora_*"] if rank > 0 else []
load(net, model, fresh = adapters)
if rank > 0 {
    store(parameters(net, match = "*_proj.weight"), frozen)
}

trained = parameters(net, match = adapters) if rank > 0 else net
opt = optim.AdamW(trained, lr = optim.cosine(step, lr, warmup = steps // 20, total = steps))
if pairs == none {
    corpus = data.text(text, tokenizer = model, holdout = holdout)
} else {
    corpus = data.completions(pairs, "prompt", "completion", model, holdout = holdout, prefix = user, separator = assistant, end = end)
}

train fit(data = corpus.train, steps = steps) {
    input x: i32[batch, context]
    input y: i32[batch, context]
    minimize(cross_entropy(net(x), y), opt, clip_norm = 1, weight = sum(y != -100))
}

eval held_out(data = corpus.holdout, every = 50) {
    input x: i32[batch, context]
    input y: i32[batch, context]
    report(loss = weighted(cross_entropy(net(x), y), sum(y != -100)))
}

start = encode(prompt, model)
assert(len(start) > 0, "the prompt is empty")
assert(len(start) + tokens <= context, "the prompt's " + str(len(start)) + " tokens and `tokens` more do not fit in `context`")
caches = [nn.KVCache(num_key_value_heads, context, head_dim) for layer in range(num_hidden_layers)]
state drawn = i32([0])

# Each iteration reads one token: the prompt's, and then the one that the iteration before drew.
eval sample(steps = len(start) + tokens) {
    prompted = iteration < len(start)
    token = where(prompted, start[minimum(iteration, len(start) - 1)], drawn)
    ended = ~prompted & (sum(token == tensor(eos_token_id)) > 0)
    print_text(where(ended, -1, token), model)
    output(tokens = token)
    set drawn = where(ended, token, nn.sample(net(token[none], iteration[none], caches)[0], temperature, top_k))
}
