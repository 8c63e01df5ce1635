package mapfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestContentsOutlastEviction(t *testing.T) {
	for _, text := range []string{"", strings.Repeat("weights", 2000)} {
		path := filepath.Join(t.TempDir(), "model")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		file, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if file.Evict(); string(file.Data) != text {
			t.Errorf("%d bytes read as %d others", len(text), len(file.Data))
		}
		for range 2 {
			if err := file.Close(); err != nil {
				t.Error(err)
			}
		}
	}
}
