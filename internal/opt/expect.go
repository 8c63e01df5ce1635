package opt

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

// expectation is a comment such as "expected-error @+1 {{text}}".
type expectation struct {
	severity, text string
	pattern        *regexp.Regexp
	line           int
	comment        ir.Loc
	met            bool
}

// expectations reads the comments. Those for notes are skipped, since quern attaches no notes to its diagnostics.
func (s Source) expectations() (expected []expectation, faults []diagnostic) {
	comment := regexp.MustCompile(`expected-(error|warning|remark|note)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}`)
	var below []int // expectations that wait for the next line without one
	number, above := s.Line-1, 0
	for line := range bytes.Lines(s.Text) {
		number++
		match := comment.FindStringSubmatch(string(line))
		if match == nil {
			for _, i := range below {
				expected[i].line = number
			}
			below, above = nil, number
			continue
		}
		if match[1] == "note" {
			continue
		}
		offset, _ := strconv.Atoi(match[3])
		column := bytes.Index(line, []byte(match[0])) + 1
		e := expectation{severity: match[1], text: match[4], line: number + offset, comment: ir.Loc{File: s.Name, Line: int32(number), Col: int32(column)}}
		switch match[3] {
		case "above":
			e.line = above
		case "below":
			below = append(below, len(expected))
		case "unknown":
			e.line = 0
		}
		var err error
		if e.pattern, err = expectedPattern(e.text, match[2] != ""); err != nil {
			faults = append(faults, diagnostic{"error", err.Error(), e.comment})
			e.pattern, e.met = regexp.MustCompile("$."), true
		}
		expected = append(expected, e)
	}
	return expected, faults
}

// expectedPattern matches the text as it stands, apart from what the -re form holds in {{…}}.
func expectedPattern(text string, withRegexps bool) (*regexp.Regexp, error) {
	var pattern strings.Builder
	for withRegexps && strings.Contains(text, "{{") {
		plain, rest, _ := strings.Cut(text, "{{")
		inner, rest, _ := strings.Cut(rest, "}}")
		pattern.WriteString(regexp.QuoteMeta(plain) + "(?:" + inner + ")")
		text = rest
	}
	return regexp.Compile(pattern.String() + regexp.QuoteMeta(text))
}

// compare returns an error for each diagnostic that no comment expects, and for each comment that none meets.
func (s Source) compare(found []diagnostic) []diagnostic {
	expected, faults := s.expectations()
	for _, d := range found {
		matches := func(e expectation) bool {
			return e.severity == d.severity && e.line == int(d.loc.Line) && e.pattern.MatchString(d.message)
		}
		if i := slices.IndexFunc(expected, func(e expectation) bool { return !e.met && matches(e) }); i >= 0 {
			expected[i].met = true
		} else if !slices.ContainsFunc(expected, matches) {
			faults = append(faults, diagnostic{"error", "unexpected " + d.severity + ": " + d.message, d.loc})
		}
	}
	for _, e := range expected {
		if !e.met {
			faults = append(faults, diagnostic{"error", "expected " + e.severity + ` "` + e.text + `" was not produced`, e.comment})
		}
	}
	return faults
}
