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

optimizer Adam(lr = 1e-3, betas = [0.9, 0.999], eps = 1e-8, weight_decay = 0) {
    check_signs("Adam", lr, weight_decay)
    check_betas("Adam", betas)

    fn update(p, g) {
        state exp_avg = zeros_like(p)
        state exp_avg_sq = zeros_like(p)
        state updates = zeros([])
        return p - adam_step(decayed(g, p, weight_decay), exp_avg, exp_avg_sq, updates, lr, betas, eps)
    }
}

optimizer AdamW(lr = 1e-3, betas = [0.9, 0.999], eps = 1e-8, weight_decay = 0.01) {
    check_signs("AdamW", lr, weight_decay)
    check_betas("AdamW", betas)

    fn update(p, g) {
        state exp_avg = zeros_like(p)
        state exp_avg_sq = zeros_like(p)
        state updates = zeros([])
        kept = p * (1 - lr * weight_decay) if in_use(weight_decay) else p
        return kept - adam_step(g, exp_avg, exp_avg_sq, updates, lr, betas, eps)
    }
}

# A linear warm-up to `peak`, then half a cosine that reaches `floor` at `total` and stays there.
fn cosine(step, peak, warmup, total, floor = 0) {
    progress = minimum((step - warmup) / (total - warmup), 1) if total > warmup else 1
    rate = floor + (peak - floor) * 0.5 * (1 + cos(pi * progress))
    return where(step < warmup, peak * (step + 1) / warmup, rate) if warmup > 0 else rate
}

# Updates the moving averages m and v and the count t, and returns the amount to subtract from the parameter. The
# bias corrections are scalars, so each element costs one square root and one division.
fn adam_step(g, m, v, t, lr, betas, eps) {
    beta1, beta2 = betas
    set t += 1
    set m = beta1 * m + (1 - beta1) * g
    set v = beta2 * v + (1 - beta2) * (g * g)
    return (lr / warmed(beta1, t)) * m / (sqrt(v) * rsqrt(warmed(beta2, t)) + eps)
}

# Adam's bias correction, 1 - beta ** t. It uses tanh, since the subtraction would cancel most of an f32's digits.
fn warmed(beta, t) {
    h = tanh(t * (-0.5 * log(beta)))
    return 2 * h / (1 + h)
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

fn check_betas(name, betas) {
    assert(len(betas) == 2, name + ": `betas` must be a list of two numbers")
    for beta in betas {
        assert(is_tensor(beta) or (beta >= 0 and beta < 1), name + ": each of `betas` must be at least 0 and below 1")
    }
}
