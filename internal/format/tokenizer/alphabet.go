package tokenizer

// A byte-level vocabulary writes each byte as a letter. A byte that is printable in Latin-1 stands for itself;
// the others take the code points from 256 on.
var letterOf, byteOf = func() (letters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	next := rune(256)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			letters[b] = b
		} else {
			letters[b] = next
			next++
		}
		bytes[letters[b]] = byte(b)
	}
	return letters, bytes
}()

func toAlphabet(text string) string {
	letters := make([]rune, len(text))
	for i, b := range []byte(text) {
		letters[i] = letterOf[b]
	}
	return string(letters)
}

// fromAlphabet decodes a token to the bytes that it stands for. It returns a token with other letters unchanged.
func fromAlphabet(token string) string {
	decoded := make([]byte, 0, len(token))
	for _, letter := range token {
		b, ok := byteOf[letter]
		if !ok {
			return token
		}
		decoded = append(decoded, b)
	}
	return string(decoded)
}
