package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/convert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClassify(t *testing.T) {
	converted, err := convert.Convert(t.Context(), "../fashion/saved_model", convert.Options{SkipCheck: true})
	must(t, err)
	defer converted.Close()
	labels, err := os.ReadFile("../fashion/labels.txt")
	must(t, err)
	must(t, converted.Attach(convert.Metadata{Labels: map[string][]string{"": strings.Split(strings.TrimSpace(string(labels)), "\n")}}))
	var file bytes.Buffer
	must(t, converted.Write(&file))
	model, err := quern.LoadBytes(file.Bytes())
	must(t, err)
	handler, err := newHandler(model)
	must(t, err)
	sneaker, err := os.ReadFile("../fashion/sneaker.png")
	must(t, err)

	for _, c := range []struct {
		method string
		body   []byte
		status int
		want   string
	}{
		{"POST", sneaker, http.StatusOK, `[{"class":7,"label":"Sneaker","score":`},
		{"POST", []byte("words"), http.StatusBadRequest, ""},
		{"POST", []byte("GIF89a\x10\x27\x10\x27\x00\x00\x00"), http.StatusBadRequest, "the image is over 50000000 pixels"},
		{"POST", make([]byte, maxBytes+1), http.StatusRequestEntityTooLarge, ""},
		{"GET", nil, http.StatusMethodNotAllowed, ""},
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(c.method, "/classify", bytes.NewReader(c.body)))
		if response.Code != c.status || !strings.HasPrefix(response.Body.String(), c.want) {
			t.Errorf("%s of %d bytes: got %d %q", c.method, len(c.body), response.Code, response.Body)
		}
	}
}
