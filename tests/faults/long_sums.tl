# Each mean is 0.1, whether its terms lie along the vectors or across them.
eval e {
    tenth = f32(iteration) + 0.1
    rows = 1_000_003
    report(along = mean(tenth + 0 * rand(rows)), across = amax(mean(tenth + 0 * rand(rows, 3), dim = 0)))
    lowest = full([2], -3.4e38) + tenth
    report(log_softmax = log_softmax(lowest, 0)[0])
}
