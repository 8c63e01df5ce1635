package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestEveryHelpHasExamples(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		var help bytes.Buffer
		root := rootCommand()
		root.SetOut(&help)
		root.SetArgs([]string{cmd.Name(), "--help"})
		if err := root.Execute(); err != nil || !strings.Contains(help.String(), "Examples:\n  quern "+cmd.Name()) {
			t.Errorf("%s --help: %v\n%s", cmd.Name(), err, &help)
		}
	}
}

func TestCtrlCStopsAndLeavesTheOldFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a test cannot send Ctrl-C")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "out.mlir")
	if err := os.WriteFile(path, []byte("old"), 0o666); err != nil {
		t.Fatal(err)
	}
	// Its input never ends, so this is a command that does not look at its context.
	cmd := exec.CommandContext(t.Context(), "quern", "opt", "-o", path)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// This is more than a pipe holds, so the command is reading once it returns.
	if _, err := input.Write(bytes.Repeat([]byte("\n"), 1<<20)); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	text, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); cmd.ProcessState.ExitCode() != interrupted || string(text) != "old" || len(files) != 1 {
		t.Errorf("got %v, %q and %v", cmd.ProcessState, text, files)
	}
}
