package eval

import (
	"cmp"
	"math"

	"tc/internal/base/diag"
)

// arithmetic applies an operator to compile-time numbers as Python does, except that ints have 64 bits. It returns
// nil if op does not take such numbers.
func arithmetic(at diag.Span, op string, x, y Value) Value {
	a, _ := floatOf(x)
	b, _ := floatOf(y)
	if b == 0 && (op == "/" || op == "//" || op == "%") || op == "**" && a == 0 && b < 0 {
		panic(diag.Errorf(at, "division by zero"))
	}
	i, xIsInt := intOf(x)
	j, yIsInt := intOf(y)
	if !xIsInt || !yIsInt || op == "/" || op == "**" && j < 0 {
		return floatArithmetic(at, op, a, b)
	}
	result, fits := intArithmetic(op, i, j)
	if !fits {
		panic(diag.Errorf(at, "%d %s %d does not fit in 64 bits", i, op, j).WithHelp("use floats, as in `2.0 ** 100`"))
	}
	_, xIsBool := x.(bool)
	_, yIsBool := y.(bool)
	if xIsBool && yIsBool && (op == "&" || op == "|") {
		return result != int64(0)
	}
	return result
}

// intArithmetic applies an operator to ints. fits is false if the result overflows.
func intArithmetic(op string, a, b int64) (result Value, fits bool) {
	switch op {
	case "+":
		return a + b, (a+b > a) == (b > 0)
	case "-":
		return a - b, (a-b < a) == (b > 0)
	case "*":
		return multiply(a, b)
	case "//", "%":
		quotient, remainder := a/b, a%b
		if remainder != 0 && (remainder < 0) != (b < 0) {
			quotient, remainder = quotient-1, remainder+b
		}
		if op == "%" {
			return remainder, true
		}
		return quotient, a != math.MinInt64 || b != -1
	case "**":
		// The loop below ends at an overflow, which these bases never reach. For them only the parity of b matters.
		if -1 <= a && a <= 1 {
			b = min(b, 2+b%2)
		}
		power := int64(1)
		for fits = true; fits && b > 0; b-- {
			power, fits = multiply(power, a)
		}
		return power, fits
	case "&":
		return a & b, true
	case "|":
		return a | b, true
	}
	return compare(op, a, b), true
}

func multiply(a, b int64) (product int64, fits bool) {
	return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64)
}

func floatArithmetic(at diag.Span, op string, a, b float64) Value {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "//", "%":
		remainder := math.Mod(a, b)
		if remainder != 0 && (remainder < 0) != (b < 0) {
			remainder += b
		}
		if op == "%" {
			return remainder
		}
		return math.Round((a - remainder) / b)
	case "**":
		if a < 0 && b != math.Trunc(b) {
			panic(diag.Errorf(at, "%v to the power %v is not a real number", a, b))
		}
		return math.Pow(a, b)
	}
	return compare(op, a, b)
}

func compare[T cmp.Ordered](op string, a, b T) Value {
	switch op {
	case "==":
		return a == b
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	case ">=":
		return a >= b
	}
	return nil
}
