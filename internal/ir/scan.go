package ir

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxNesting bounds how deeply regions, types and attributes may nest in text.
const MaxNesting = 500

// scanner reads tokens straight from the text. Between calls it rests at the start of a token.
// A method that meets something wrong panics with *Error, which Parse recovers.
type scanner struct {
	file, text string
	pos        int
	end        int // where the last token ended
	depth      int

	// The last place whose line was counted.
	counted, line, lineStart int
}

const (
	letter = 1 << iota
	digit
	wordPart
	valuePart
)

var classes = func() (table [256]uint8) {
	for c := range table {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', c == '_':
			table[c] = letter | wordPart | valuePart
		case '0' <= c && c <= '9':
			table[c] = digit | wordPart | valuePart
		case c == '$', c == '.':
			table[c] = wordPart | valuePart
		case c == '-':
			table[c] = valuePart
		}
	}
	return table
}()

func (s *scanner) at(pos int) byte {
	if pos < len(s.text) {
		return s.text[pos]
	}
	return 0
}

func (s *scanner) next() byte { return s.at(s.pos) }

func (s *scanner) skip(pos int, class uint8) int {
	for pos < len(s.text) && classes[s.text[pos]]&class != 0 {
		pos++
	}
	return pos
}

// take returns the text up to end, and moves to the token after it.
func (s *scanner) take(end int) string {
	token := s.text[s.pos:end]
	s.end = end
	for end < len(s.text) {
		if c := s.text[end]; c == ' ' || c == '\n' || c == '\t' || c == '\r' {
			end++
		} else if c == '/' && s.at(end+1) == '/' {
			end = s.lineEnd(end)
		} else {
			break
		}
	}
	s.pos = end
	return token
}

func (s *scanner) lineEnd(pos int) int {
	if n := strings.IndexAny(s.text[pos:], "\r\n"); n >= 0 {
		return pos + n
	}
	return len(s.text)
}

func (s *scanner) locate(pos int) Loc {
	if pos < s.counted {
		s.line -= strings.Count(s.text[pos:s.counted], "\n")
		s.lineStart = strings.LastIndexByte(s.text[:pos], '\n') + 1
	} else if passed := s.text[s.counted:pos]; strings.IndexByte(passed, '\n') >= 0 {
		s.line += strings.Count(passed, "\n")
		s.lineStart = s.counted + strings.LastIndexByte(passed, '\n') + 1
	}
	s.counted = pos
	return Loc{File: s.file, Line: int32(s.line), Col: int32(pos - s.lineStart + 1)}
}

func (s *scanner) failAt(pos int, format string, args ...any) {
	panic(&Error{s.locate(pos), fmt.Errorf(format, args...)})
}

// Failf ends the parse with an error at the next token.
func (s *scanner) Failf(format string, args ...any) { s.failAt(s.pos, format, args...) }

// expected reports something missing. If the next token is on a later line, it points just after the last one.
func (s *scanner) expected(what string) {
	pos := s.pos
	if s.AtNewLine() {
		pos = s.end
	}
	s.failAt(pos, "expected %s", what)
}

// AtNewLine reports whether the next token is on a later line than the last.
func (s *scanner) AtNewLine() bool {
	return s.end > 0 && s.end <= s.pos && strings.Contains(s.text[s.end:s.pos], "\n")
}

func (s *scanner) enter() {
	if s.depth++; s.depth > MaxNesting {
		s.Failf("nesting is deeper than the limit of %d", MaxNesting)
	}
}

func (s *scanner) leave() { s.depth-- }

// Peek reports whether the punctuation or whole keyword comes next.
func (s *scanner) Peek(token string) bool {
	if s.next() != token[0] {
		return false
	}
	return strings.HasPrefix(s.text[s.pos:], token) &&
		(classes[token[0]]&letter == 0 || classes[s.at(s.pos+len(token))]&wordPart == 0)
}

// Accept consumes the punctuation or keyword if it comes next.
func (s *scanner) Accept(token string) bool {
	if !s.Peek(token) {
		return false
	}
	s.take(s.pos + len(token))
	return true
}

// Expect consumes the punctuation or keywords, which must come next.
func (s *scanner) Expect(tokens ...string) {
	for _, token := range tokens {
		if !s.Accept(token) {
			s.expected("'" + token + "'")
		}
	}
}

// Keyword reads a bare identifier.
func (s *scanner) Keyword() string {
	if classes[s.next()]&letter == 0 {
		s.expected("a keyword")
	}
	return s.take(s.skip(s.pos, wordPart))
}

// List reads open, items separated by commas, and closing.
func (s *scanner) List(open, closing string, item func()) {
	s.Expect(open)
	if s.Accept(closing) {
		return
	}
	for item(); s.Accept(","); {
		item()
	}
	if !s.Accept(closing) {
		s.expected("',' or '" + closing + "'")
	}
}

// number reads a numeric literal with its sign, and reports whether it has a fraction.
func (s *scanner) number() (text string, fraction bool) {
	sign := ""
	if s.next() == '-' && classes[s.at(s.pos+1)]&digit == 0 {
		sign = s.take(s.pos + 1)
	}
	end := s.pos
	if s.next() == '-' {
		end++
	}
	if classes[s.at(end)]&digit == 0 {
		s.expected("a number")
	}
	if s.at(end) == '0' && s.at(end+1) == 'x' {
		return sign + s.take(s.skip(end, digit|letter)), false
	}
	if end = s.skip(end, digit); s.at(end) == '.' {
		fraction, end = true, s.skip(end+1, digit)
		if s.at(end)|0x20 == 'e' {
			if end++; s.at(end) == '-' || s.at(end) == '+' {
				end++
			}
			end = s.skip(end, digit)
		}
	}
	return sign + s.take(end), fraction
}

// magnitude splits a decimal or hexadecimal integer literal into its size and sign.
func magnitude(text string) (size uint64, negative bool, err error) {
	text, negative = strings.CutPrefix(text, "-")
	if digits, hex := strings.CutPrefix(text, "0x"); hex {
		size, err = strconv.ParseUint(digits, 16, 64)
	} else {
		size, err = strconv.ParseUint(text, 10, 64)
	}
	return size, negative, err
}

// Int reads an integer.
func (s *scanner) Int() int {
	start := s.pos
	text, _ := s.number()
	size, negative, err := magnitude(text)
	if err != nil || size > 1<<63 || size == 1<<63 && !negative {
		s.failAt(start, "expected an integer of at most 64 bits")
	}
	if negative {
		return -int(size)
	}
	return int(size)
}

// IntList reads [a, b, …].
func (s *scanner) IntList() []int {
	var values []int
	s.List("[", "]", func() { values = append(values, s.Int()) })
	return values
}

// stringEnd returns the position after the string literal that starts at pos.
func (s *scanner) stringEnd(pos int) int {
	for end := pos + 1; ; {
		n := strings.IndexByte(s.text[end:], '"')
		if n < 0 || strings.IndexByte(s.text[end:end+n], '\n') >= 0 {
			s.failAt(pos, "expected '\"' in string literal")
		}
		piece := s.text[end : end+n]
		if end += n + 1; (len(piece)-len(strings.TrimRight(piece, `\`)))%2 == 0 {
			return end
		}
	}
}

// Quoted reads a string literal.
func (s *scanner) Quoted() string {
	start := s.pos
	if s.next() != '"' {
		s.expected("a string")
	}
	token := s.take(s.stringEnd(start))
	rest := token[1 : len(token)-1]
	if strings.IndexByte(rest, '\\') < 0 {
		return rest
	}
	var text strings.Builder
	for {
		plain, escape, found := strings.Cut(rest, `\`)
		if text.WriteString(plain); !found {
			return text.String()
		}
		if i := strings.IndexByte(`"\nt`, escape[0]); i >= 0 {
			text.WriteByte("\"\\\n\t"[i])
			rest = escape[1:]
		} else if code, err := strconv.ParseUint(escape[:min(2, len(escape))], 16, 8); err == nil && len(escape) >= 2 {
			text.WriteByte(byte(code))
			rest = escape[2:]
		} else {
			s.failAt(start, "unknown escape in string literal")
		}
	}
}

// keywordOrString reads a name that is quoted if it is not an identifier.
func (s *scanner) keywordOrString() string {
	if s.next() == '"' {
		return s.Quoted()
	}
	return s.Keyword()
}

// Symbol reads @name.
func (s *scanner) Symbol() string {
	s.Expect("@")
	return s.keywordOrString()
}

// Bracketed reads from an opening bracket to its match, and returns the text between them with its spacing tidied.
func (s *scanner) Bracketed() string {
	const openers, closers = "<[({", ">])}"
	var open, text []byte
	for start := s.pos; ; {
		c, end := s.next(), s.pos+1
		opener, closer := strings.IndexByte(openers, c), strings.IndexByte(closers, c)
		if s.pos > s.end && closer < 0 && c != ',' && len(text) > 0 && strings.IndexByte(openers, text[len(text)-1]) < 0 {
			text = append(text, ' ')
		}
		switch {
		case s.pos >= len(s.text), len(open) == 0 && opener < 0:
			s.failAt(start, "expected balanced brackets")
		case c == '"':
			end = s.stringEnd(s.pos)
		case c == '-' && s.at(end) == '>', (c == '>' || c == '<') && s.at(end) == '=' && len(open) > 1:
			end++
		case opener >= 0:
			open = append(open, closers[opener])
		case closer >= 0 && open[len(open)-1] != c:
			s.Failf("unbalanced '%c'", c)
		case closer >= 0:
			open = open[:len(open)-1]
		default:
			end = max(end, s.skip(s.pos, wordPart))
		}
		if text = append(text, s.take(end)...); len(open) == 0 {
			return string(text[1 : len(text)-1])
		}
	}
}

// Float reads a decimal number.
func (s *scanner) Float() float64 {
	start := s.pos
	text, _ := s.number()
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.failAt(start, "expected a number")
	}
	return value
}
