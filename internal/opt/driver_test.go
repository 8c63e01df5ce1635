package opt

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// drive runs a command that refuses each op named test.bad, and prints "ok" for a piece that has none.
func drive(t *testing.T, input string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, diagnostics strings.Builder
	d := NewDriver(strings.NewReader(input), &out, &diagnostics)
	if err := d.ParseArgs(args, NoOtherFlags); err != nil {
		return "", "", err
	}
	err = d.Run(t.Context(), func(source Source, w io.Writer) error {
		module, err := d.Parse(source)
		if err != nil {
			return err
		}
		if bad := module.Find("test.bad"); bad != nil {
			return bad[0].Errorf("is refused")
		}
		_, err = io.WriteString(w, "ok\n")
		return err
	})
	return out.String(), diagnostics.String(), err
}

const good, bad = `"test.good"() : () -> ()` + "\n", `"test.bad"() : () -> ()` + "\n"

func TestAPieceFailsAloneAndAtItsOwnLine(t *testing.T) {
	stdout, stderr, err := drive(t, good+Separator+"\n"+bad+Separator+"\n"+good, "-split-input-file")
	if !errors.Is(err, ErrReported) || strings.Count(stdout, "ok") != 2 || !strings.HasPrefix(stderr, "<stdin>:3:1: error:") {
		t.Errorf("got %q, %q, %v", stdout, stderr, err)
	}
}

func TestExpectedDiagnostics(t *testing.T) {
	for input, met := range map[string]bool{
		"// expected-error @+1 {{is refused}}\n" + bad:            true,
		"// expected-error-re @below {{is {{re[a-z]+}}}}\n" + bad: true,
		"// expected-error @+1 {{is welcome}}\n" + bad:            false,
		"// expected-error @+1 {{is refused}}\n" + good + bad:     false,
		"// expected-warning @+1 {{is refused}}\n" + bad:          false,
	} {
		if _, stderr, err := drive(t, input, "--verify-diagnostics"); (err == nil) != met {
			t.Errorf("%s gives %v: %s", input, err, stderr)
		}
	}
}

func TestAMisspeltFlagNamesTheNearest(t *testing.T) {
	if _, _, err := drive(t, good, "--split-input-fiel"); err == nil || !strings.Contains(err.Error(), "split-input-file") {
		t.Errorf("got %v", err)
	}
}
