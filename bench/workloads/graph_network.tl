# A graph convolutional network on one random graph, of the size of ogbn-arxiv.
import nn
import optim

const nodes = 170_000
const edges = 1_200_000
const width = 128
const classes = 40

layers = [nn.Linear(width, width) for i in range(3)]
head   = nn.Linear(width, classes)
opt    = optim.Adam(layers + [head])

state features = randn(nodes, width)
state labels = randint(classes, [nodes])
state sources = randint(nodes, [edges])
state targets = randint(nodes, [edges])

train fit {
    degree = index_add(ones(nodes), 0, targets, ones(edges))
    scale = rsqrt(degree[sources] * degree[targets])
    h = features
    for layer in layers {
        h = relu(index_add(zeros(nodes, width), 0, targets, layer(h)[sources] * scale[:, none]))
    }
    minimize(cross_entropy(head(h), labels), opt)
}
