eval e {
    n = arange(4) + iteration
    report(quotient = sum(7 // (n - 2)))
}
