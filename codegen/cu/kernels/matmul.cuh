// A matrix product with any strides, as a Problem of product.cuh.
struct MatMul {
    static constexpr Count depth = Depth;
    Count batch;

    INLINE MatMul(Count batch) : batch(batch) {}
    INLINE Place left(Count row, Count k) const { return {left_offset(batch, row, k), true}; }
    INLINE Place right(Count column, Count k) const { return {right_offset(batch, k, column), true}; }
    template <class Epilogue>
    INLINE void finish(Count row, Count column, const float (&sums)[Run], Epilogue epilogue) const {
        epilogue(batch, row, column, sums);
    }
};
