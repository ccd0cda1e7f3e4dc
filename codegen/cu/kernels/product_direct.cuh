// Replaces product.cuh where the products are many and too thin to fill a tile, as in a depthwise convolution. A thread
// computes one element. Consecutive threads take consecutive products, which read consecutive channels.
template <class Problem, class Epilogue>
INLINE void product(const Element* left, const Element* right, Epilogue epilogue) {
    const Count number = thread_number<Threads>(), n = number / Batches % Columns, m = number / Batches / Columns;
    if (m >= Rows) return;
    const Problem problem(number % Batches);
    auto element = [](const Element* base, Place place) { return place.inside ? read(base + place.at) : 0.f; };
    float sum[1] = {};
    for (Count k = 0; k < problem.depth; k++)
        sum[0] = fmaf(element(left, problem.left(m, k)), element(right, problem.right(n, k)), sum[0]);
    problem.finish(m, n, sum, epilogue);
}
