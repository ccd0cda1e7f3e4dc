# ResNet-18, pretrained on ImageNet, with a new head for your own classes. It needs the model (47 MB):
#
#   hf download timm/resnet18.a1_in1k model.safetensors config.json --local-dir resnet18.a1_in1k
#
# `hf` comes with `pip install huggingface_hub`. Put your images in a folder for each class, as in images/cats/1.jpg.
# Or save them, shuffled, as images.npz: x is uint8 [N, 224, 224, 3] in RGB, and y is ints [N] from 0.
import nn
import optim
import data

const model = "resnet18.a1_in1k"    # the model's folder
const images = "images.npz" if is_file("images.npz") else "images"
const unlabelled = none             # a folder of images for `predict`
const holdout = 0.1
const size = 224
const classes = 10
const labels = [str(i) for i in range(classes)]  # what `predict` prints
const new_head = true               # false keeps ImageNet's, which has 1000 classes
const head_only = false             # true leaves the rest as it is, and its running statistics too
const lr = 3e-3 if head_only else 3e-4
const steps = 200
const batch = 32

const depths = [2, 2, 2, 2]         # ResNet-34 has [3, 4, 6, 3]
const widths = [64, 128, 256, 512]

# The means and deviations that the model was trained with: ImageNet's, unless its config.json has others.
config = read_json(model + "/config.json") if is_file(model + "/config.json") else []
trained_with = config.pretrained_cfg if "pretrained_cfg" in config else []
means = trained_with.mean if "mean" in trained_with else [0.485, 0.456, 0.406]
deviations = trained_with.std if "std" in trained_with else [0.229, 0.224, 0.225]

fn stage(i) {
    first = nn.BasicBlock(64, widths[0]) if i == 0 else nn.BasicBlock(widths[i - 1], widths[i], stride = 2)
    return nn.Sequential([first] + [nn.BasicBlock(widths[i], widths[i]) for block in range(1, depths[i])])
}

model ResNet {
    conv1 = nn.Conv2d(3, 64, 7, stride = 2, padding = 3, bias = false)
    bn1 = nn.BatchNorm2d(64)
    layer1, layer2, layer3, layer4 = [stage(i) for i in range(4)]
    fc = nn.Linear(widths[-1], classes)

    fn features(x) {
        x = max_pool2d(relu(bn1(conv1(x))), 3, stride = 2, padding = 1)
        return mean(layer4(layer3(layer2(layer1(x)))), dim = [2, 3])
    }

    fn forward(pixels: u8[B, 3, _, _]) -> f32[B, classes] {
        x = (pixels / 255 - tensor(means)[:, none, none]) / tensor(deviations)[:, none, none]
        if head_only {
            eval_mode {
                return fc(features(x))
            }
        }
        return fc(features(x))
    }
}

net = ResNet()
load(net, model, fresh = ["fc.*"] if new_head else [])

opt = optim.AdamW(net.fc if head_only else net, lr = optim.cosine(step, lr, warmup = steps // 20, total = steps))
in_arrays = is_file(images) or is_file(images + "/x.npy")
rows = data.arrays(images, holdout = holdout) if in_arrays else data.images(images, size, holdout = holdout)
sides = [size, size, 3] if in_arrays else [3, size, size]

fn logits_of(x) {
    return net(permute(x, 0, 3, 1, 2) if in_arrays else x)
}

train fit(data = rows.train, steps = steps) {
    input x: u8[batch, sides[0], sides[1], sides[2]]
    input y: i32[batch]
    minimize(cross_entropy(logits_of(x), y), opt)
}

eval held_out(data = rows.holdout, every = 50, keep_min = "loss") {
    input x: u8[batch, sides[0], sides[1], sides[2]]
    input y: i32[batch]
    logits = logits_of(x)
    report(loss = cross_entropy(logits, y), accuracy = mean(argmax(logits, dim = -1) == y))
    output(logits = logits)
}

if unlabelled != none {
    spelled = [encode(label) for label in labels]
    lines = stack([pad(ids, [0, max([len(other) for other in spelled]) - len(ids)], value = -1) for ids in spelled])

    eval predict(data = data.images(unlabelled, size)) {
        input x: u8[batch, 3, size, size]
        probabilities = softmax(net(x), dim = -1)
        print_text(lines[argmax(probabilities, dim = -1)])
        output(probabilities = probabilities)
    }
}
