# Layers, with PyTorch's field names, layouts, defaults and initial distributions.

model Linear(in_features: int, out_features: int, bias = true, std = none) {
    shape = [out_features, in_features]
    param weight = uniform(shape, in_features) if std == none else std * randn(as_list(shape))
    if bias {
        param bias = uniform([out_features], in_features) if std == none else zeros(out_features)
    } else {
        bias = none
    }

    fn forward(x) {
        return linear(x, weight, bias)
    }
}

model Embedding(num_embeddings: int, embedding_dim: int, padding_idx = none, std = none) {
    if padding_idx != none {
        assert(padding_idx >= -num_embeddings and padding_idx < num_embeddings,
               "Embedding: `padding_idx` is outside the table")
        padding_idx = padding_idx % num_embeddings
    }
    param weight = embeddings(num_embeddings, embedding_dim, padding_idx, std)

    fn forward(ids) {
        rows = weight[ids]
        return rows if padding_idx == none else where((ids == padding_idx)[..., none], detach(rows), rows)
    }
}

model LayerNorm(normalized_shape, eps = 1e-5, elementwise_affine = true, bias = true) {
    normalized_shape = as_list(normalized_shape)
    if elementwise_affine {
        param weight = ones(normalized_shape)
    } else {
        weight = none
    }
    if elementwise_affine and bias {
        param bias = zeros(normalized_shape)
    } else {
        bias = none
    }

    fn forward(x) {
        return reshape(layer_norm(features("LayerNorm", x, normalized_shape), flat(weight), flat(bias), eps), x.shape)
    }
}

model RMSNorm(normalized_shape, eps = 1e-6, elementwise_affine = true) {
    normalized_shape = as_list(normalized_shape)
    if elementwise_affine {
        param weight = ones(normalized_shape)
    } else {
        weight = none
    }

    fn forward(x) {
        return reshape(rms_norm(features("RMSNorm", x, normalized_shape), flat(weight), eps), x.shape)
    }
}

model GroupNorm(num_groups: int, num_channels: int, eps = 1e-5, affine = true) {
    check_groups("GroupNorm", num_groups, [num_channels])
    if affine {
        param weight = ones(num_channels)
        param bias = zeros(num_channels)
    } else {
        weight, bias = none, none
    }

    fn forward(x) {
        check_channels("GroupNorm", x, num_channels)
        return group_norm(x, num_groups, weight, bias, eps)
    }
}

model BatchNorm1d(num_features: int, eps = 1e-5, momentum = 0.1, affine = true, track_running_stats = true) {
    if affine {
        param weight = ones(num_features)
        param bias = zeros(num_features)
    } else {
        weight, bias = none, none
    }
    if track_running_stats {
        state running_mean = zeros(num_features)
        state running_var = ones(num_features)
    } else {
        running_mean, running_var = none, none
    }

    fn forward(x) {
        check_channels("BatchNorm1d", x, num_features)
        assert(x.ndim <= 3,
               "BatchNorm1d takes [N, C] or [N, C, L], not " + str(x.shape) + ": for images, use BatchNorm2d")
        return batch_norm(x, running_mean, running_var, weight, bias, momentum, eps)
    }
}

model BatchNorm2d(num_features: int, eps = 1e-5, momentum = 0.1, affine = true, track_running_stats = true) {
    if affine {
        param weight = ones(num_features)
        param bias = zeros(num_features)
    } else {
        weight, bias = none, none
    }
    if track_running_stats {
        state running_mean = zeros(num_features)
        state running_var = ones(num_features)
    } else {
        running_mean, running_var = none, none
    }

    fn forward(x) {
        check_channels("BatchNorm2d", x, num_features)
        assert(x.ndim == 4, "BatchNorm2d takes [N, C, H, W], not " + str(x.shape) + ": for fewer axes, use BatchNorm1d")
        return batch_norm(x, running_mean, running_var, weight, bias, momentum, eps)
    }
}

model Conv1d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, dilation = 1,
             groups = 1, bias = true, padding_mode = "zeros") {
    check_groups("Conv1d", groups, [in_channels, out_channels])
    shape = [out_channels, in_channels // groups] + per_axis(kernel_size, 1)
    param weight = uniform(shape, shape[1] * shape[2])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2])
    } else {
        bias = none
    }

    fn forward(x) {
        x, zero_padding = padded(x, shape[2:], padding, dilation, padding_mode)
        return conv1d(x, weight, bias, stride, zero_padding, dilation, groups)
    }
}

model Conv2d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, dilation = 1,
             groups = 1, bias = true, padding_mode = "zeros") {
    check_groups("Conv2d", groups, [in_channels, out_channels])
    shape = [out_channels, in_channels // groups] + per_axis(kernel_size, 2)
    param weight = uniform(shape, shape[1] * shape[2] * shape[3])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2] * shape[3])
    } else {
        bias = none
    }

    fn forward(x) {
        x, zero_padding = padded(x, shape[2:], padding, dilation, padding_mode)
        return conv2d(x, weight, bias, stride, zero_padding, dilation, groups)
    }
}

model ConvTranspose2d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, output_padding = 0,
                      groups = 1, bias = true, dilation = 1) {
    check_groups("ConvTranspose2d", groups, [in_channels, out_channels])
    shape = [in_channels, out_channels // groups] + per_axis(kernel_size, 2)
    param weight = uniform(shape, shape[1] * shape[2] * shape[3])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2] * shape[3])
    } else {
        bias = none
    }

    fn forward(x) {
        return conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)
    }
}

model GRUCell(input_size: int, hidden_size: int, bias = true) {
    param weight_ih = uniform([3 * hidden_size, input_size], hidden_size)
    param weight_hh = uniform([3 * hidden_size, hidden_size], hidden_size)
    if bias {
        param bias_ih = uniform([3 * hidden_size], hidden_size)
        param bias_hh = uniform([3 * hidden_size], hidden_size)
    } else {
        bias_ih, bias_hh = none, none
    }

    fn forward(x, hx = none) {
        h = hidden("GRUCell", hx, x, hidden_size)
        x_reset, x_keep, x_new = chunk(linear(x, weight_ih, bias_ih), 3, dim = -1)
        h_reset, h_keep, h_new = chunk(linear(h, weight_hh, bias_hh), 3, dim = -1)
        new = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
        return new + sigmoid(x_keep + h_keep) * (h - new)
    }
}

model LSTMCell(input_size: int, hidden_size: int, bias = true) {
    param weight_ih = uniform([4 * hidden_size, input_size], hidden_size)
    param weight_hh = uniform([4 * hidden_size, hidden_size], hidden_size)
    if bias {
        param bias_ih = uniform([4 * hidden_size], hidden_size)
        param bias_hh = uniform([4 * hidden_size], hidden_size)
    } else {
        bias_ih, bias_hh = none, none
    }

    fn forward(x, hx = none) {
        assert(hx == none or (is_list(hx) and len(hx) == 2),
               "LSTMCell takes its state as a list: write cell(x, [h, c])")
        h, c = [hidden("LSTMCell", part, x, hidden_size) for part in ([none, none] if hx == none else hx)]
        i, f, g, o = chunk(linear(x, weight_ih, bias_ih) + linear(h, weight_hh, bias_hh), 4, dim = -1)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return sigmoid(o) * tanh(c), c
    }
}

# Pads images, then crops each at its own random position. Outside training, it crops at the centre.
model RandomCrop(size, padding = 0, fill = 0, padding_mode = "constant") {
    height, width = per_axis(size, 2)
    # As in torchvision: one amount, one for each of width and height, or left, top, right and bottom.
    padding = as_list(padding)
    assert(len(padding) in [1, 2, 4], "RandomCrop: `padding` must be an int, or a list of 2 or 4")
    margins = [padding[side % len(padding)] for side in [0, 2, 1, 3]]

    fn forward(x) {
        assert(x.ndim == 4, "RandomCrop takes [N, C, H, W], not " + str(x.shape))
        x = pad(x, margins, padding_mode, fill if padding_mode == "constant" else none)
        assert(height <= x.shape[2] and width <= x.shape[3],
               "RandomCrop: `size` is larger than the padded images, " + str(x.shape))
        n, channels, rows, columns = x.shape
        if not training {
            top, left = (rows - height) // 2, (columns - width) // 2
            return x[:, :, top:top + height, left:left + width]
        }
        top = randint(rows - height + 1, [n, 1, 1, 1])
        left = randint(columns - width + 1, [n, 1, 1, 1])
        x = gather(x, 2, expand(top + arange(height)[:, none], [n, channels, height, columns]))
        return gather(x, 3, expand(left + arange(width), [n, channels, height, width]))
    }
}

# Building blocks of pretrained models.

# A Linear plus a low-rank product that starts at zero. The names follow the PEFT library's. With rank 0 it is a
# plain Linear.
model LoRALinear(in_features: int, out_features: int, rank: int = 8, alpha = rank, bias = true, dropout = 0,
                 fan_in_fan_out = false) {
    param weight = uniform([in_features, out_features] if fan_in_fan_out else [out_features, in_features], in_features)
    if bias {
        param bias = uniform([out_features], in_features)
    } else {
        bias = none
    }
    if checked(rank) > 0 {
        lora_A = Linear(in_features, rank, bias = false)
        lora_B = Linear(rank, out_features, bias = false, std = 0)
    }

    fn forward(x) {
        y = linear(x, weight.T if fan_in_fan_out else weight, bias)
        return y if rank == 0 else y + lora_B(lora_A(x.dropout(dropout)) * (alpha / rank))
    }
}

# Attention for one token at a time. Each call stores its key and value at `position`, and attends to all positions
# up to that one.
model KVCache(heads: int, length: int, head_dim: int, batch: int = 1) {
    state keys = zeros(as_list([batch, heads, length, head_dim]))
    state values = zeros_like(keys)

    fn forward(q: f32[batch, _, 1, head_dim], k: f32[batch, heads, 1, head_dim], v: f32[batch, heads, 1, head_dim],
               position) {
        slots = arange(length)
        # This lookup is bounds-checked, so the run stops with an error once the cache is full.
        position = slots[reshape(position, 1)]
        set keys = where((slots == position)[:, none], k, keys)
        set values = where((slots == position)[:, none], v, values)
        return attention(q, keys, values, mask = (slots <= position)[none, none, none])
    }
}

# ResNet-18's and ResNet-34's residual block, as in torchvision and timm.
model BasicBlock(in_channels: int, out_channels: int, stride: int = 1) {
    conv1 = Conv2d(in_channels, out_channels, 3, stride, padding = 1, bias = false)
    bn1 = BatchNorm2d(out_channels)
    conv2 = Conv2d(out_channels, out_channels, 3, padding = 1, bias = false)
    bn2 = BatchNorm2d(out_channels)
    downsample = none
    if stride != 1 or in_channels != out_channels {
        downsample = Sequential([Conv2d(in_channels, out_channels, 1, stride, bias = false), BatchNorm2d(out_channels)])
    }

    fn forward(x) {
        y = bn2(conv2(relu(bn1(conv1(x)))))
        return relu(y + (x if downsample == none else downsample(x)))
    }
}

# Rotary position embedding. Feature i is paired with feature i + D / 2, as in Hugging Face's weights.
fn rotary(x: f32[..., T, D], positions = arange(T), theta = 10_000) {
    assert(D % 2 == 0, "rotary turns features in pairs, but there are " + str(D))
    assert(positions.shape[-1:] == [T],
           "rotary needs a position for each of " + str(T) + " tokens, not " + str(positions))
    angles = positions[..., none] * tensor([theta ** (-i / D) for i in range(0, D, 2)])
    a, b = chunk(x, 2, dim = -1)
    return cat([a * cos(angles) - b * sin(angles), b * cos(angles) + a * sin(angles)], dim = -1)
}

# Samples an index along the last axis, from the top_k likeliest. At temperature 0 it returns the likeliest.
fn sample(logits, temperature: float = 1, top_k: int = none) {
    assert(temperature >= 0, "sample: `temperature` cannot be negative")
    assert(top_k == none or top_k > 0, "sample: `top_k` must be above 0, or none to draw from all")
    if temperature == 0 {
        return argmax(logits, dim = -1)
    }
    if top_k == none or top_k >= logits.shape[-1] {
        return categorical(logits / temperature)
    }
    likeliest, indices = topk(logits, top_k)
    return gather(indices, -1, categorical(likeliest / temperature)[..., none])[..., 0]
}

# Helpers for the layers.

# PyTorch's default initial values: uniform between -1 / sqrt(fan_in) and 1 / sqrt(fan_in).
fn uniform(shape, fan_in) {
    bound = rsqrt(max(fan_in, 1))
    return rand(as_list(shape)) * (2 * bound) - bound
}

# An Embedding's initial table: normal, with zeros in the row `padding_idx`.
fn embeddings(rows, width, padding_idx, std) {
    table = randn(as_list([rows, width])) * (1 if std == none else std)
    return table if padding_idx == none else where((arange(rows) == padding_idx)[:, none], 0, table)
}

fn batch_norm(x, running_mean, running_var, weight, bias, momentum, eps) {
    assert(momentum != none, "a batch norm's `momentum` must be a number: there is no cumulative average")
    channels = [-1] + [1 for size in x.shape[2:]]
    if training or running_mean == none {
        n = flatten(x).shape[0] // x.shape[1]
        assert(n > 1, "a batch norm needs more than one value for each channel, but its input is " + str(x.shape))
        y, batch_mean, batch_var = standardize(x, [axis for axis in range(x.ndim) if axis != 1], eps)
        if running_mean != none {
            set running_mean = (1 - momentum) * running_mean + momentum * batch_mean
            set running_var = (1 - momentum) * running_var + momentum * n / (n - 1) * batch_var
        }
    } else {
        y = (x - reshape(running_mean, channels)) * reshape(rsqrt(running_var + eps), channels)
    }
    return y if weight == none else y * reshape(weight, channels) + reshape(bias, channels)
}

# Returns x, and the padding that the convolution must still add. A convolution can only pad with zeros, so for any
# other mode x is padded here.
fn padded(x, kernel, padding, dilation, mode) {
    if mode == "zeros" or padding == "valid" {
        return x, padding
    }
    amounts = []
    for axis, size in enumerate(kernel) {
        if padding == "same" {
            both = per_axis(dilation, len(kernel))[axis] * (size - 1)
        } else {
            both = 2 * per_axis(padding, len(kernel))[axis]
        }
        amounts = [both // 2, both - both // 2] + amounts
    }
    return pad(x, amounts, mode), 0
}

# Checks that the last axes of x have the given shape, and flattens them into one.
fn features(layer, x, shape) {
    assert(x.shape[-len(shape):] == shape,
           layer + " takes an input that ends in " + str(shape) + ", not " + str(x.shape))
    return flatten(x, -len(shape))
}

fn flat(x) {
    return none if x == none else flatten(x)
}

# Checks a cell's state h against the input x, and returns it, or zeros if it is none.
fn hidden(layer, h, x, size) {
    shape = x.shape[:-1] + [size]
    if h == none {
        return zeros(shape)
    }
    assert(h.shape == shape,
           layer + ": for the input " + str(x.shape) + " the state must be " + str(shape) + ", not " + str(h.shape))
    return h
}

# Returns a size or a list of sizes as a list, and checks that none is negative.
fn as_list(sizes) {
    return [checked(size) for size in (sizes if is_list(sizes) else [sizes])]
}

fn checked(size: int) {
    assert(size >= 0, "a layer's size cannot be negative, but one is " + str(size))
    return size
}

# Returns a size for each axis, from one size for all or from a list.
fn per_axis(sizes, axes) {
    given = as_list(sizes)
    assert(len(given) == 1 or len(given) == axes,
           "a size must be an int or a list of " + str(axes) + ", not " + str(sizes))
    return [given[axis % len(given)] for axis in range(axes)]
}

fn check_channels(layer, x, channels) {
    assert(x.shape[1:2] == [channels],
           layer + " takes " + str(channels) + " channels on axis 1, but its input is " + str(x.shape))
}

fn check_groups(layer, groups: int, channels) {
    for n in channels {
        assert(groups > 0 and n % groups == 0,
               layer + ": " + str(n) + " channels do not divide into " + str(groups) + " groups")
    }
}
