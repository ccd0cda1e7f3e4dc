# Draws that lie 2 ** 32 elements apart are different.
eval e {
    draws = rand(3, 2 ** 31)
    report(repeats = sum(draws[0, :64] == draws[2, :64]), mean = mean(draws[2, :10_000]))
}
