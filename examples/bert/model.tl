# BERT, fine-tuned to classify sentences until that stops helping. It needs the model (0.4 GB), and a Parquet, CSV or JSON Lines file:
#
#   hf download google-bert/bert-base-uncased model.safetensors tokenizer.json config.json --local-dir bert-base-uncased
#
# `hf` comes with `pip install huggingface_hub`. sentence-transformers/all-MiniLM-L6-v2 is a BERT of a fifth of the size.
import nn
import optim
import data

const model = "bert-base-uncased"   # the model's folder
const sentences = "sentences.parquet"
const unlabelled = none             # a file of sentences for `predict`
const text = "text"                 # the columns
const target = "label"
const classes = 2
const labels = [str(i) for i in range(classes)]  # what `predict` prints
const holdout = 0.1
const lengths = [32, 64, 128]       # a batch is padded to the least that holds it; longer sentences are cut
const rank = 0                      # of LoRA; 0 trains the whole model
const lr = 5e-4 if rank > 0 else 3e-5
const steps = 2000
const batch = 16
const every = 50
const patience = 3

config = read_json(model + "/config.json")
assert(config.model_type == "bert" and config.hidden_act == "gelu", "this example is for a BERT")
assert("position_embedding_type" not in config or config.position_embedding_type == "absolute", "this example has absolute positions")
width, drop, length = config.hidden_size, config.hidden_dropout_prob, max(lengths)

model Embeddings {
    word_embeddings = nn.Embedding(config.vocab_size, width)
    position_embeddings = nn.Embedding(config.max_position_embeddings, width)
    token_type_embeddings = nn.Embedding(config.type_vocab_size, width)
    LayerNorm = nn.LayerNorm(width, config.layer_norm_eps)

    fn forward(ids: i32[B, T]) {
        return dropout(LayerNorm(word_embeddings(ids) + position_embeddings.weight[:T] + token_type_embeddings.weight[0]), drop)
    }
}

model SelfAttention {
    query = nn.LoRALinear(width, width, rank)
    key = nn.Linear(width, width)
    value = nn.LoRALinear(width, width, rank)

    fn forward(x, mask) {
        q, k, v = [rearrange(project(x), "b t (h d) -> b h t d", h = config.num_attention_heads) for project in [query, key, value]]
        y = attention(q, k, v, mask = mask[:, none, none], dropout = config.attention_probs_dropout_prob)
        return rearrange(y, "b h t d -> b t (h d)")
    }
}

model Dense(outputs, activation) {
    dense = nn.Linear(width, outputs)

    fn forward(x) {
        return activation(dense(x))
    }
}

model Residual(inputs) {
    dense = nn.Linear(inputs, width)
    LayerNorm = nn.LayerNorm(width, config.layer_norm_eps)

    fn forward(y, x) {
        return LayerNorm(x + dropout(dense(y), drop))
    }
}

model Attention {
    self = SelfAttention()
    output = Residual(width)
}

model Layer {
    attention = Attention()
    intermediate = Dense(config.intermediate_size, gelu)
    output = Residual(config.intermediate_size)

    fn forward(x, mask) {
        x = attention.output(attention.self(x, mask), x)
        return output(intermediate(x), x)
    }
}

model Encoder {
    layer = [Layer() for i in range(config.num_hidden_layers)]
}

model Bert {
    embeddings = Embeddings()
    encoder = Encoder()
    pooler = Dense(width, tanh)

    fn forward(ids, mask) {
        x = embeddings(ids)
        for layer in encoder.layer {
            x = layer(x, mask)
        }
        return pooler(x[:, 0])
    }
}

model Classifier {
    bert = Bert()
    classifier = nn.Linear(width, classes, std = config.initializer_range)

    fn forward(ids: i32[B, T], mask: bool[B, T]) -> f32[B, classes] {
        return classifier(dropout(bert(ids, mask), drop))
    }
}

net = Classifier()
new = ["*classifier.*"] + (["*.lora_*"] if rank > 0 else [])
# Older files have TensorFlow's names for a norm's tensors, and those of a bare encoder lack `bert.`.
names = [["gamma$", "weight"], ["beta$", "bias"], ["^(embeddings|encoder|pooler)", "bert.$1"]]
load(net, model, rename = names, ignore = ["cls.*", "*.position_ids"], fresh = new)

opt = optim.AdamW(parameters(net, match = new) if rank > 0 else net, lr = optim.cosine(step, lr, warmup = steps // 50, total = steps))
rows = data.texts(sentences, text, target, model, holdout = holdout, lengths = lengths)

train fit(data = rows.train, steps = steps) {
    input x: i32[batch, length]
    input mask: bool[batch, length]
    input y: i32[batch]
    minimize(cross_entropy(net(x, mask), y), opt, clip_norm = 1)
}

eval held_out(data = rows.holdout, every = every, keep_min = "loss", patience = patience) {
    input x: i32[batch, length]
    input mask: bool[batch, length]
    input y: i32[batch]
    logits = net(x, mask)
    report(loss = cross_entropy(logits, y), accuracy = mean(argmax(logits, dim = -1) == y))
}

if unlabelled != none {
    spelled = [encode(label) for label in labels]
    lines = stack([pad(ids, [0, max([len(other) for other in spelled]) - len(ids)], value = -1) for ids in spelled])

    eval predict(data = data.texts(unlabelled, text, tokenizer = model)) {
        input x: i32[batch, length]
        input mask: bool[batch, length]
        probabilities = softmax(net(x, mask), dim = -1)
        print_text(lines[argmax(probabilities, dim = -1)])
        output(probabilities = probabilities)
    }
}
