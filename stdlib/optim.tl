# Optimizers and schedules, with PyTorch's defaults and results. Any number may be an expression of `step`.

optimizer SGD(lr = 1e-3, momentum = 0, weight_decay = 0, nesterov = false) {
    check_signs("SGD", lr, weight_decay)
    assert(is_tensor(momentum) or momentum >= 0, "SGD: `momentum` cannot be negative")
    assert(in_use(momentum) or not nesterov, "SGD: `nesterov` needs a `momentum` above 0")

    fn update(p, g) {
        direction = decayed(g, p, weight_decay)
        if in_use(momentum) {
            state momentum_buffer = zeros_like(p)
            set momentum_buffer = momentum * momentum_buffer + direction
            direction = direction + momentum * momentum_buffer if nesterov else momentum_buffer
        }
        return p - lr * direction
    }
}

optimizer Adam(lr = 1e-3, betas = [0.9, 0.999], eps = 1e-8, weight_decay = 0, bits = 32) {
    check_signs("Adam", lr, weight_decay)
    check_betas("Adam", betas)
    check_bits("Adam", bits)

    fn update(p, g) {
        return p - adam_update(p, decayed(g, p, weight_decay), lr, betas, eps, bits)
    }
}

optimizer AdamW(lr = 1e-3, betas = [0.9, 0.999], eps = 1e-8, weight_decay = 0.01, bits = 32) {
    check_signs("AdamW", lr, weight_decay)
    check_betas("AdamW", betas)
    check_bits("AdamW", bits)

    fn update(p, g) {
        return shrunk(p, lr, weight_decay) - adam_update(p, g, lr, betas, eps, bits)
    }
}

optimizer Adafactor(lr = 1e-2, beta2_decay = -0.8, eps = [none, 1e-3], d = 1.0, weight_decay = 0) {
    check_signs("Adafactor", lr, weight_decay)
    assert(is_tensor(beta2_decay) or beta2_decay <= 0, "Adafactor: `beta2_decay` cannot be above 0")
    assert(is_tensor(d) or d >= 1, "Adafactor: `d` cannot be below 1")
    assert(is_list(eps) and len(eps) == 2, "Adafactor: `eps` must be a list of two numbers")
    least = 2 ** -23.0 if eps[0] == none else eps[0]

    fn update(p, g) {
        state updates = zeros([])
        set updates += 1
        weight = updates ** beta2_decay
        if p.ndim > 1 {
            state row_var = zeros(p.shape[:-1] + [1])
            state col_var = zeros(p.shape[:-2] + [1, p.shape[-1]])
            set row_var += weight * (mean(g * g, -1, keepdim = true) - row_var)
            set col_var += weight * (mean(g * g, -2, keepdim = true) - col_var)
            estimate = row_var / maximum(mean(row_var, -2, keepdim = true), least) * col_var
        } else {
            state variance = zeros_like(p)
            set variance += weight * (g * g - variance)
            estimate = variance
        }
        direction = g * rsqrt(maximum(estimate, least * least))
        rate = maximum(root_mean_square(p), eps[1]) * minimum(rsqrt(updates), lr)
        return shrunk(p, lr, weight_decay) - rate / maximum(root_mean_square(direction) / d, 1) * direction
    }
}

optimizer Muon(lr = 1e-3, weight_decay = 0.1, momentum = 0.95, nesterov = true,
               ns_coefficients = [3.4445, -4.775, 2.0315], eps = 1e-7, ns_steps = 5, adjust_lr_fn = none) {
    check_signs("Muon", lr, weight_decay)
    assert(is_tensor(momentum) or momentum >= 0, "Muon: `momentum` cannot be negative")
    assert(is_list(ns_coefficients) and len(ns_coefficients) == 3,
           "Muon: `ns_coefficients` must be a list of three numbers")

    fn update(p, g) {
        assert(p.ndim == 2, "Muon trains only matrices: give the other parameters to another optimizer, " +
               "as in `minimize(loss, [muon, adamw])`")
        state momentum_buffer = zeros_like(p)
        set momentum_buffer += (1 - momentum) * (g - momentum_buffer)
        direction = g + momentum * (momentum_buffer - g) if nesterov else momentum_buffer
        direction = orthogonalized(direction, ns_coefficients, ns_steps, eps)
        return shrunk(p, lr, weight_decay) - lr * muon_factor(adjust_lr_fn, p.shape) * direction
    }
}

# A linear warm-up to `peak`, then half a cosine that reaches `floor` at `total` and stays there.
fn cosine(step, peak, warmup, total, floor = 0) {
    progress = minimum((step - warmup) / (total - warmup), 1) if total > warmup else 1
    rate = floor + (peak - floor) * 0.5 * (1 + cos(pi * progress))
    return where(step < warmup, peak * (step + 1) / warmup, rate) if warmup > 0 else rate
}

# A tensor in 8 bits: a byte for each element, and the largest magnitude of each block of 64. The levels are the fourth
# powers of evenly spaced numbers, and without a sign their eighth powers. So a gradient's mean and its mean square reach
# equally far below the block's largest. Rounding is stochastic, so that a slow average still moves.
fn pack(x, signed = true) {
    x = x.reshape(-1)
    if x.shape[0] % 64 != 0 {
        x = pad(x, [0, 64 - x.shape[0] % 64])
    }
    x = x.reshape(-1, 64)
    size = minimum(abs(x) if signed else x, 2 ** 126.0)   # an infinity would make its whole block NaN
    scales = amax(size, 1, keepdim = true)
    level = size * (1 / maximum(scales, 2 ** -126.0))
    root = sqrt(sqrt(level))
    below = minimum(floor(127 * root), 126) if signed else minimum(floor(255 * sqrt(root)), 254)
    low, high = level_of(below, signed), level_of(below + 1, signed)
    code = below + stochastic_round(clamp((level - low) / (high - low), 0, 1))
    # A mean square is a divisor, so one that is above 0 stays so.
    code = 128 + where(x < 0, -code, code) if signed else maximum(code, f32(x > 0))
    return u8(code), scales
}

# The tensor that `pack` was given, with the shape of `like`.
fn unpack(codes, scales, like, signed = true) {
    x = level_of(f32(codes) - 128 if signed else f32(codes), signed) * scales
    return x.reshape(-1)[:count(like)].reshape(like.shape)
}

# What `pack` makes of zeros: the first values of its two states.
fn packed_zeros(like) {
    blocks = (count(like) + 63) // 64
    return zeros(blocks, 64, dtype = u8), zeros(blocks, 1)
}

fn level_of(code, signed) {
    root = code * (1 / 127 if signed else 1 / 255)
    square = root * abs(root)
    fourth = square * abs(square)
    return fourth if signed else fourth * fourth
}

fn count(x) {
    return x.reshape(-1).shape[0]
}

# What Adam subtracts from a parameter. A small tensor, such as a bias, keeps 32 bits: it would save little, and is often
# the most sensitive.
fn adam_update(p, g, lr, betas, eps, bits) {
    packs = bits == 8 and count(p) >= 4096
    state exp_avg = packed_zeros(p)[0] if packs else zeros_like(p)
    state exp_avg_sq = packed_zeros(p)[0] if packs else zeros_like(p)
    state updates = zeros([])
    if not packs {
        return adam_step(g, exp_avg, exp_avg_sq, updates, lr, betas, eps)
    }
    state exp_avg_scales = packed_zeros(p)[1]
    state exp_avg_sq_scales = packed_zeros(p)[1]
    m = betas[0] * unpack(exp_avg, exp_avg_scales, p) + (1 - betas[0]) * g
    v = betas[1] * unpack(exp_avg_sq, exp_avg_sq_scales, p, signed = false) + (1 - betas[1]) * (g * g)
    set updates += 1
    set exp_avg, exp_avg_scales = pack(m)
    set exp_avg_sq, exp_avg_sq_scales = pack(v, signed = false)
    return adam_ratio(m, v, updates, lr, betas, eps)
}

# Updates the moving averages m and v and the count t, and returns the amount to subtract from the parameter.
fn adam_step(g, m, v, t, lr, betas, eps) {
    beta1, beta2 = betas
    set t += 1
    set m = beta1 * m + (1 - beta1) * g
    set v = beta2 * v + (1 - beta2) * (g * g)
    return adam_ratio(m, v, t, lr, betas, eps)
}

# The bias corrections are scalars, so each element costs one square root and one division.
fn adam_ratio(m, v, t, lr, betas, eps) {
    return (lr / warmed(betas[0], t)) * m / (sqrt(v) * rsqrt(warmed(betas[1], t)) + eps)
}

# Adam's bias correction, 1 - beta ** t. It uses tanh, since the subtraction would cancel most of an f32's digits.
fn warmed(beta, t) {
    h = tanh(t * (-0.5 * log(beta)))
    return 2 * h / (1 + h)
}

# Newton-Schulz iterations, which bring a matrix's singular values near to 1. They work on its shorter side.
fn orthogonalized(x, coefficients, steps, eps) {
    a, b, c = coefficients
    is_tall = x.shape[0] > x.shape[1]
    x = x / maximum(norm(x), eps)
    for i in range(steps) {
        gram = x.T @ x if is_tall else x @ x.T
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if is_tall else polynomial @ x)
    }
    return x
}

fn muon_factor(rule, shape) {
    rows, columns = shape
    if rule == "match_rms_adamw" {
        return 0.2 * sqrt(max(rows, columns))
    }
    assert(rule == none or rule == "original" or rule == "spectral_unclamped",
           "Muon: `adjust_lr_fn` is \"original\", \"match_rms_adamw\" or \"spectral_unclamped\"")
    return sqrt(rows / columns if rule == "spectral_unclamped" else max(1, rows / columns))
}

# Rows come first, so that the sum has one order whatever it is fused with, and --shard changes no bit.
fn root_mean_square(x) {
    return sqrt(mean(mean(x * x, -1) if x.ndim > 1 else x * x))
}

fn shrunk(p, lr, weight_decay) {
    return p * (1 - lr * weight_decay) if in_use(weight_decay) else p
}

fn decayed(g, p, weight_decay) {
    return g + weight_decay * p if in_use(weight_decay) else g
}

# False for an option that is 0 at compile time, so that its operations can be left out.
fn in_use(option) {
    return is_tensor(option) or option != 0
}

fn check_signs(name, lr, weight_decay) {
    assert(is_tensor(lr) or lr >= 0, name + ": `lr` cannot be negative")
    assert(is_tensor(weight_decay) or weight_decay >= 0, name + ": `weight_decay` cannot be negative")
}

fn check_bits(name, bits) {
    assert(not is_tensor(bits) and (bits == 32 or bits == 8), name + ": `bits` is 32 or 8")
}

fn check_betas(name, betas) {
    assert(len(betas) == 2, name + ": `betas` must be a list of two numbers")
    for beta in betas {
        assert(is_tensor(beta) or (beta >= 0 and beta < 1), name + ": each of `betas` must be at least 0 and below 1")
    }
}
