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

model BatchNorm3d(num_features: int, eps = 1e-5, momentum = 0.1, affine = true, track_running_stats = true) {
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
        check_channels("BatchNorm3d", x, num_features)
        assert(x.ndim == 5, "BatchNorm3d takes [N, C, D, H, W], not " + str(x.shape))
        return batch_norm(x, running_mean, running_var, weight, bias, momentum, eps)
    }
}

model InstanceNorm1d(num_features: int, eps = 1e-5, momentum = 0.1, affine = false, track_running_stats = false) {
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
        return instance_norm(x, 1, num_features, running_mean, running_var, weight, bias, momentum, eps)
    }
}

model InstanceNorm2d(num_features: int, eps = 1e-5, momentum = 0.1, affine = false, track_running_stats = false) {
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
        return instance_norm(x, 2, num_features, running_mean, running_var, weight, bias, momentum, eps)
    }
}

model InstanceNorm3d(num_features: int, eps = 1e-5, momentum = 0.1, affine = false, track_running_stats = false) {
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
        return instance_norm(x, 3, num_features, running_mean, running_var, weight, bias, momentum, eps)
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

model Conv3d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, dilation = 1,
             groups = 1, bias = true, padding_mode = "zeros") {
    check_groups("Conv3d", groups, [in_channels, out_channels])
    shape = [out_channels, in_channels // groups] + per_axis(kernel_size, 3)
    param weight = uniform(shape, shape[1] * shape[2] * shape[3] * shape[4])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2] * shape[3] * shape[4])
    } else {
        bias = none
    }

    fn forward(x) {
        x, zero_padding = padded(x, shape[2:], padding, dilation, padding_mode)
        return conv3d(x, weight, bias, stride, zero_padding, dilation, groups)
    }
}

model ConvTranspose1d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, output_padding = 0,
                      groups = 1, bias = true, dilation = 1) {
    check_groups("ConvTranspose1d", groups, [in_channels, out_channels])
    shape = [in_channels, out_channels // groups] + per_axis(kernel_size, 1)
    param weight = uniform(shape, shape[1] * shape[2])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2])
    } else {
        bias = none
    }

    fn forward(x) {
        return conv_transpose1d(x, weight, bias, stride, padding, output_padding, groups, dilation)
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

model ConvTranspose3d(in_channels: int, out_channels: int, kernel_size, stride = 1, padding = 0, output_padding = 0,
                      groups = 1, bias = true, dilation = 1) {
    check_groups("ConvTranspose3d", groups, [in_channels, out_channels])
    shape = [in_channels, out_channels // groups] + per_axis(kernel_size, 3)
    param weight = uniform(shape, shape[1] * shape[2] * shape[3] * shape[4])
    if bias {
        param bias = uniform([out_channels], shape[1] * shape[2] * shape[3] * shape[4])
    } else {
        bias = none
    }

    fn forward(x) {
        return conv_transpose3d(x, weight, bias, stride, padding, output_padding, groups, dilation)
    }
}

model MaxPool1d(kernel_size, stride = none, padding = 0, dilation = 1, ceil_mode = false) {
    fn forward(x) {
        return max_pool1d(x, kernel_size, stride, padding, dilation, ceil_mode)
    }
}

model MaxPool2d(kernel_size, stride = none, padding = 0, dilation = 1, ceil_mode = false) {
    fn forward(x) {
        return max_pool2d(x, kernel_size, stride, padding, dilation, ceil_mode)
    }
}

model MaxPool3d(kernel_size, stride = none, padding = 0, dilation = 1, ceil_mode = false) {
    fn forward(x) {
        return max_pool3d(x, kernel_size, stride, padding, dilation, ceil_mode)
    }
}

model AvgPool1d(kernel_size, stride = none, padding = 0, ceil_mode = false, count_include_pad = true) {
    fn forward(x) {
        return avg_pool1d(x, kernel_size, stride, padding, ceil_mode, count_include_pad)
    }
}

model AvgPool2d(kernel_size, stride = none, padding = 0, ceil_mode = false, count_include_pad = true,
                divisor_override = none) {
    fn forward(x) {
        return avg_pool2d(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    }
}

model AvgPool3d(kernel_size, stride = none, padding = 0, ceil_mode = false, count_include_pad = true,
                divisor_override = none) {
    fn forward(x) {
        return avg_pool3d(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    }
}

model AdaptiveAvgPool1d(output_size) {
    fn forward(x) {
        return adaptive_avg_pool1d(x, output_size)
    }
}

model AdaptiveAvgPool2d(output_size) {
    fn forward(x) {
        return adaptive_avg_pool2d(x, output_size)
    }
}

model AdaptiveAvgPool3d(output_size) {
    fn forward(x) {
        return adaptive_avg_pool3d(x, output_size)
    }
}

model AdaptiveMaxPool1d(output_size) {
    fn forward(x) {
        return adaptive_max_pool1d(x, output_size)
    }
}

model AdaptiveMaxPool2d(output_size) {
    fn forward(x) {
        return adaptive_max_pool2d(x, output_size)
    }
}

model AdaptiveMaxPool3d(output_size) {
    fn forward(x) {
        return adaptive_max_pool3d(x, output_size)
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
        return gru_step(linear(x, weight_ih, bias_ih), [h], weight_hh, bias_hh)[0]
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
        before = [hidden("LSTMCell", part, x, hidden_size) for part in ([none, none] if hx == none else hx)]
        return lstm_step(linear(x, weight_ih, bias_ih), before, weight_hh, bias_hh)
    }
}

model GRU(input_size: int, hidden_size: int, num_layers: int = 1, bias = true, batch_first = false, dropout = 0,
          bidirectional = false) {
    for name, initial in recurrent_fields(3, input_size, hidden_size, 0, num_layers, bias, bidirectional) {
        named_param(name, initial)
    }

    fn forward(x, hx = none) {
        fn field(name) {
            return named_param(name)
        }
        y, last = recurrent("GRU", gru_step, field, x, [hx], [hidden_size], num_layers, bias, batch_first, dropout,
                            bidirectional)
        return y, last[0]
    }
}

model LSTM(input_size: int, hidden_size: int, num_layers: int = 1, bias = true, batch_first = false, dropout = 0,
           bidirectional = false, proj_size: int = 0) {
    assert(proj_size == 0 or proj_size > 0 and proj_size < hidden_size,
           "LSTM: `proj_size` must be below `hidden_size`, or 0 for no projection")
    for name, initial in recurrent_fields(4, input_size, hidden_size, proj_size, num_layers, bias, bidirectional) {
        named_param(name, initial)
    }

    fn forward(x, hx = none) {
        assert(hx == none or (is_list(hx) and len(hx) == 2), "LSTM takes its state as a list: write lstm(x, [h, c])")
        fn field(name) {
            return named_param(name)
        }
        return recurrent("LSTM", lstm_step, field, x, [none, none] if hx == none else hx,
                         [proj_size or hidden_size, hidden_size], num_layers, bias, batch_first, dropout, bidirectional)
    }
}

model MultiheadAttention(embed_dim: int, num_heads: int, dropout = 0, bias = true, add_bias_kv = false,
                         add_zero_attn = false, kdim: int = none, vdim: int = none, batch_first = false) {
    assert(num_heads > 0 and embed_dim % num_heads == 0,
           "MultiheadAttention: " + str(embed_dim) + " features do not divide into " + str(num_heads) + " heads")
    packed = kdim in [none, embed_dim] and vdim in [none, embed_dim]
    if packed {
        param in_proj_weight = xavier(3 * embed_dim, embed_dim)
    } else {
        param q_proj_weight = xavier(embed_dim, embed_dim)
        param k_proj_weight = xavier(embed_dim, kdim or embed_dim)
        param v_proj_weight = xavier(embed_dim, vdim or embed_dim)
    }
    if bias {
        param in_proj_bias = zeros(3 * embed_dim)
    }
    if add_bias_kv {
        param bias_k = randn(1, 1, embed_dim) * rsqrt(embed_dim)
        param bias_v = randn(1, 1, embed_dim) * rsqrt(embed_dim)
    }
    out_proj = Linear(embed_dim, embed_dim, bias)
    if bias {
        set out_proj.bias = zeros(embed_dim)
    }

    # The weights cost nothing unless they are used.
    fn forward(query, key, value, key_padding_mask = none, need_weights = true, attn_mask = none,
               average_attn_weights = true, is_causal = false) {
        assert(query.ndim in [2, 3] and key.ndim == query.ndim and value.ndim == query.ndim,
               "MultiheadAttention takes three tensors of 3 axes, or of 2 without a batch, not " +
               str([query, key, value]))
        axes = "t" if query.ndim == 2 else "b t" if batch_first else "t b"
        heads = "1 h t d" if query.ndim == 2 else "b h t d"
        matrices = chunk(in_proj_weight, 3) if packed else [q_proj_weight, k_proj_weight, v_proj_weight]
        q, k, v = [rearrange(linear(x, w, b), axes + " (h d) -> " + heads, h = num_heads)
                   for x, w, b in zip([query, key, value], matrices, chunk(in_proj_bias, 3) if bias else [none] * 3)]
        # As in PyTorch, `is_causal` says that `attn_mask` is the causal one, which then need not be read.
        extra = ([[bias_k, bias_v]] if add_bias_kv else []) + ([[zeros(embed_dim)] * 2] if add_zero_attn else [])
        is_causal = is_causal and not (extra and attn_mask != none)
        mask = joint_mask(none if is_causal else attn_mask, key_padding_mask, q.shape[:3] + k.shape[2:3])
        for pair in extra {  # one more key and value, which every query may attend to
            k, v = [cat([old, expand(reshape(new, [num_heads, 1, -1]), old.shape[:2] + [1, -1])], 2)
                    for old, new in zip([k, v], pair)]
            mask = none if mask == none else pad(mask, [0, 1], value = true if mask.dtype == bool else 0)
        }
        y = attention(q, k, v, mask, is_causal, dropout = dropout)
        y = out_proj(rearrange(y, heads + " -> " + axes + " (h d)"))
        if not need_weights {
            return y, none
        }
        scores = q @ k.T * rsqrt(q.shape[3])
        if mask != none {
            scores = where(mask, scores, -inf) if mask.dtype == bool else scores + mask
        }
        weights = softmax(where(tril(ones(scores.shape[2:], dtype = bool)), scores, -inf) if is_causal else scores, -1)
        weights = mean(weights, 1) if average_attn_weights else weights
        return y, weights[0] if query.ndim == 2 else weights
    }
}

# Mirrors each image with probability p. Outside training, it does nothing.
model RandomHorizontalFlip(p = 0.5) {
    assert(p >= 0 and p <= 1, "RandomHorizontalFlip: `p` must be between 0 and 1")

    fn forward(x) {
        assert(x.ndim == 4, "RandomHorizontalFlip takes [N, C, H, W], not " + str(x.shape))
        return where(rand(x.shape[0], 1, 1, 1) < p, flip(x, -1), x) if training else x
    }
}

# Resizes a random box of each image, of a share `scale` of its area and a width `ratio` times its height. Outside
# training, it resizes the whole image.
model RandomResizedCrop(size, scale = [0.08, 1.0], ratio = [3 / 4, 4 / 3], interpolation = "bilinear",
                        antialias = true) {
    height, width = per_axis(size, 2)
    for ends in [scale, ratio] {
        assert(is_list(ends) and len(ends) == 2 and ends[0] > 0 and ends[0] <= ends[1],
               "RandomResizedCrop: `scale` and `ratio` must each be [least, most], above 0")
    }
    assert(interpolation in ["nearest", "bilinear"] or interpolation == "bicubic" and antialias,
           "RandomResizedCrop: `interpolation` must be \"nearest\", \"bilinear\", or with `antialias` \"bicubic\"")

    fn forward(x) {
        assert(x.ndim == 4 and x.dtype in [u8, f32], "RandomResizedCrop takes u8 or f32 [N, C, H, W], not " + str(x))
        n, channels, rows, columns = x.shape
        if training {
            top, left, tall, wide = random_boxes(n, rows, columns, scale, ratio)
        } else if [rows, columns] == [height, width] {
            return x
        } else {
            top, left, tall, wide = [full([1], side) for side in [0, 0, rows, columns]]
        }
        full_precision {
            down = resampling(top, tall, rows, height, interpolation, antialias)
            across = resampling(left, wide, columns, width, interpolation, antialias)
            y = down[:, none] @ reshape(flatten(f32(x), 1, 2) @ across.T, [n, channels, rows, width])
        }
        return y if x.dtype == f32 else u8(clamp(y + 0.5, 0, 255))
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

fn instance_norm(x, axes, num_features, running_mean, running_var, weight, bias, momentum, eps) {
    layer = "InstanceNorm" + str(axes) + "d"
    assert(x.ndim - axes in [1, 2],
           layer + " takes " + str(axes + 2) + " axes, or one less without a batch, not " + str(x.shape))
    batch = x if x.ndim == axes + 2 else x[none]
    if weight != none or running_mean != none {
        check_channels(layer, batch, num_features)
    }
    channels = [-1] + [1] * axes
    if training or running_mean == none {
        n = flatten(batch, 2).shape[2]
        assert(n > 1, layer + " needs more than one value for each channel, but its input is " + str(x.shape))
        y, means, variances = standardize(batch, range(2, axes + 2), eps)
        if running_mean != none {
            set running_mean = (1 - momentum) * running_mean + momentum * mean(means, 0)
            set running_var = (1 - momentum) * running_var + momentum * n / (n - 1) * mean(variances, 0)
        }
    } else {
        y = (batch - reshape(running_mean, channels)) * reshape(rsqrt(running_var + eps), channels)
    }
    return reshape(y if weight == none else y * reshape(weight, channels) + reshape(bias, channels), x.shape)
}

# One step of a recurrent layer, from the input's share of the gates. A state is a list, with the output first.
fn gru_step(from_input, before, weight_hh, bias_hh) {
    h = before[0]
    x_reset, x_keep, x_new = chunk(from_input, 3, dim = -1)
    h_reset, h_keep, h_new = chunk(linear(h, weight_hh, bias_hh), 3, dim = -1)
    new = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return [new + sigmoid(x_keep + h_keep) * (h - new)]
}

fn lstm_step(from_input, before, weight_hh, bias_hh) {
    h, c = before
    i, f, g, o = chunk(from_input + linear(h, weight_hh, bias_hh), 4, dim = -1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c
}

# The names and initial values of an LSTM's or a GRU's parameters.
fn recurrent_fields(gates, input_size, hidden_size, proj_size, num_layers, bias, bidirectional) {
    assert(hidden_size > 0 and num_layers > 0, "a recurrent layer's `hidden_size` and `num_layers` must be above 0")
    rows, outputs, fields = gates * hidden_size, proj_size or hidden_size, []
    for layer in range(num_layers) {
        inputs = input_size if layer == 0 else len(endings(layer, bidirectional)) * outputs
        shapes = [["weight_ih", [rows, inputs]], ["weight_hh", [rows, outputs]]]
        shapes += [["bias_ih", [rows]], ["bias_hh", [rows]]] if bias else []
        shapes += [["weight_hr", [proj_size, hidden_size]]] if proj_size else []
        fields += [[name + ending, uniform(shape, hidden_size)]
                   for ending in endings(layer, bidirectional) for name, shape in shapes]
    }
    return fields
}

# What the names of a layer's parameters end in, for each direction.
fn endings(layer, bidirectional) {
    return ["_l" + str(layer) + direction for direction in (["", "_reverse"] if bidirectional else [""])]
}

# Runs the layers of an LSTM or a GRU, and returns the last one's outputs and the final states.
# `field` finds a parameter, and `sizes` has the width of each state. Where those differ, the output is projected.
fn recurrent(kind, advance, field, x, first, sizes, num_layers, bias, batch_first, rate, bidirectional) {
    assert(x.ndim in [2, 3], kind + " takes a sequence of 3 axes, or of 2 without a batch, not " + str(x.shape))
    swapped = batch_first and x.ndim == 3
    x = transpose(x, 0, 1) if swapped else x
    shapes = [[num_layers * len(endings(0, bidirectional))] + x.shape[1:-1] + [size] for size in sizes]
    first = [zeros(shape) if part == none else part for part, shape in zip(first, shapes)]
    for part, shape in zip(first, shapes) {
        assert(part.shape == shape, kind + ": the state must be " + str(shape) + ", not " + str(part.shape))
    }
    last = []
    for layer in range(num_layers) {
        x, outputs = dropout(x, rate) if layer > 0 else x, []
        for backwards, ending in enumerate(endings(layer, bidirectional)) {
            weights = [field("weight_" + name + ending) for name in ["ih", "hh"]]
            weights += [field("weight_hr" + ending) if sizes[0] != sizes[-1] else none]
            biases = [field("bias_" + name + ending) if bias else none for name in ["ih", "hh"]]
            final, y = sweep(advance, x, [part[len(last)] for part in first], weights, biases, backwards == 1)
            last, outputs = last + [final], outputs + [y]
        }
        x = cat(outputs, -1)
    }
    return transpose(x, 0, 1) if swapped else x, [stack([final[i] for final in last]) for i in range(len(first))]
}

# One direction of one layer. The input's share of the gates is a single product for all steps, which is faster, if that
# takes at most 16 MiB. Otherwise it is made step by step, so that a budget can drop it.
fn sweep(advance, x, first, weights, biases, reverse) {
    at_once = flatten(x, 0, -2).shape[0] * weights[0].shape[0] <= 4 * 2 ** 20
    fn each(before, item) {
        after = advance(item if at_once else linear(item, weights[0], biases[0]), before, weights[1], biases[1])
        after = after if weights[2] == none else [linear(after[0], weights[2])] + after[1:]
        return after, after[0]
    }
    return scan(each, first, linear(x, weights[0], biases[0]) if at_once else x, reverse = reverse)
}

fn xavier(rows, columns) {
    return (2 * rand(as_list([rows, columns])) - 1) * sqrt(6 / max(rows + columns, 1))
}

# Joins MultiheadAttention's masks into one for `attention`, whose scores have the given shape. A bool of PyTorch's
# layer is true where attending is not allowed, and one of `attention` where it is.
fn joint_mask(attn_mask, key_padding_mask, shape) {
    n, heads, queries, keys = shape
    masks = []
    if attn_mask != none {
        assert(attn_mask.shape in [[queries, keys], [n * heads, queries, keys]],
               "MultiheadAttention: `attn_mask` must be " + str([queries, keys]) +
               ", or that for each head of each row, not " + str(attn_mask.shape))
        masks += [attn_mask[none, none] if attn_mask.ndim == 2 else reshape(attn_mask, shape)]
    }
    if key_padding_mask != none {
        assert(key_padding_mask.shape == [n, keys] or n == 1 and key_padding_mask.shape == [keys],
               "MultiheadAttention: `key_padding_mask` must be " + str([n, keys]) + ", not " +
               str(key_padding_mask.shape))
        masks += [reshape(key_padding_mask, [n, 1, 1, keys])]
    }
    if [mask for mask in masks if mask.dtype != bool] {
        return sum([where(mask, -inf, 0) if mask.dtype == bool else mask for mask in masks])
    }
    return ~(masks[0] | masks[-1]) if masks else none
}

# Draws the top, left, height and width of a box in each of n images. As in torchvision, it takes the first of ten draws
# that fits, or else the largest box at the centre that has an allowed ratio.
fn random_boxes(n, rows, columns, scale, ratio) {
    area = rows * columns * lerp(scale[0], scale[1], rand(n, 10))
    aspect = exp(lerp(log(ratio[0]), log(ratio[1]), rand(n, 10)))
    tall, wide = round(sqrt(area / aspect)), round(sqrt(area * aspect))
    fits = (tall >= 1) & (tall <= rows) & (wide >= 1) & (wide <= columns)
    chosen, found = argmax(fits, 1), amax(fits, 1)
    tall = where(found, tall[arange(n), chosen], max(1, min(rows, round(columns / ratio[0]))))
    wide = where(found, wide[arange(n), chosen], max(1, min(columns, round(rows * ratio[1]))))
    top, left = [where(found, minimum(floor(rand(n) * (room + 1)), room), floor(room / 2))
                 for room in [rows - tall, columns - wide]]
    return top, left, tall, wide
}

# The matrices [N, size, length] that resize a part of each image's axis, `extent` long from `start`, to `size`.
fn resampling(start, extent, length, size, interpolation, antialias) {
    stride, position = (extent / size)[:, none, none], arange(length) - start[:, none, none]
    if interpolation == "nearest" {
        return f32(position == floor(arange(size)[:, none] * stride))
    }
    d = abs(position + 0.5 - (arange(size)[:, none] + 0.5) * stride) / (maximum(stride, 1) if antialias else 1)
    weights = relu(1 - d)
    if interpolation == "bicubic" {
        weights = where(d < 1, (1.5 * d - 2.5) * d * d + 1, where(d < 2, ((2.5 - 0.5 * d) * d - 4) * d + 2, 0))
    }
    weights = where((position >= 0) & (position < extent[:, none, none]), weights, 0)
    return weights / sum(weights, -1, keepdim = true)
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
