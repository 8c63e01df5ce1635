package report

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/inspect"
	"github.com/quern-ml/quern/internal/quantize"
)

const hostile = `</script><b>x" onclick="y`

// residual returns a report on a chain with skip connections, whose layer 7 has a hostile name and layer 700 the most time.
func residual(count int) Report {
	r := Report{Title: hostile, Summary: &inspect.Summary{Description: hostile, Files: map[string]int{hostile: 1}}, Comparison: &quantize.Comparison{}}
	counts := make([]int64, 2048)
	for i := range counts {
		counts[i] = int64(1e4 * math.Exp(-math.Pow(float64(i-1024)/150, 2)))
	}
	for i := range count {
		layer := inspect.Layer{Name: fmt.Sprint("block/", i), Op: "CONV_2D", Graph: "main", Results: []inspect.Tensor{{Type: "int8"}}}
		if i == 7 {
			layer.Name, layer.Op = hostile, hostile
		}
		if layer.MultiplyAdds = int64(i); i > 0 {
			layer.From = []int{i - 1}
		}
		if i%5 == 4 {
			layer.From = append(layer.From, i-4)
		}
		r.Summary.Layers = append(r.Summary.Layers, layer)
		r.Steps = append(r.Steps, Step{hostile, []string{layer.Name}, 1 / (1 + math.Abs(float64(i-700)))})
		r.Comparison.Layers = append(r.Comparison.Layers, quantize.Layer{
			Name: layer.Name, Share: 1 / float64(count), Drift: new(0.01), Chosen: &quant.Range{Min: -2, Max: 2}, Seen: &quant.Range{Min: -4, Max: 4},
			Histogram: &quantize.Histogram{Exponent: -7, Counts: counts},
		})
	}
	return r
}

func render(t *testing.T, r Report) string {
	t.Helper()
	var page bytes.Buffer
	if err := r.Write(&page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestNamesStayTextAndNothingIsFetched(t *testing.T) {
	page := render(t, residual(10))
	if strings.Contains(page, "<b>x") || strings.Contains(page, `" onclick`) || strings.Count(page, "</script>") != 1 || !strings.Contains(page, "&lt;/script&gt;&lt;b&gt;x") {
		t.Error("a name became markup, or is missing")
	}
	if found := regexp.MustCompile(`https?:|src=|url\(|ZgotmplZ`).FindString(page); found != "" {
		t.Errorf("the page has %q", found)
	}
}

func TestHistogramShowsTheChosenRange(t *testing.T) {
	h := histogramOf(residual(1).Comparison.Layers[0])
	if h.Start != histogramBins/4 || h.Width != histogramBins/2 || !strings.Contains(h.Path, "V0h1") {
		t.Errorf("got %+v", h)
	}
}

func TestAFusedStepSharesItsTime(t *testing.T) {
	conv, relu := &row{}, &row{}
	conv.MultiplyAdds = 5
	p := &page{}
	p.addStep(Step{"k", []string{"conv", "relu", "conv"}, 2}, map[string][]*row{"conv": {conv}, "relu": {relu}})
	if conv.MS != 2 || relu.MS != 0 || !relu.Fused {
		t.Errorf("got %+v and %+v", conv, relu)
	}
}

// probe uses the page as a reader would, and leaves what it saw in the title.
const probe = `<script>
const seen = [document.querySelectorAll("main tbody tr").length];
const lastDot = dots.at(-1).getBoundingClientRect(), lastRow = rows.at(-1).getBoundingClientRect();
seen.push(Math.abs(lastDot.top + lastDot.bottom - lastRow.top - lastRow.bottom) < 4);
rows[7].click();
seen.push(detail.querySelector(".name").textContent === rows[7].dataset.name, detail.querySelectorAll("b").length, detail.querySelectorAll("svg rect").length);
dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
seen.push(location.hash);
headings.find((h) => h.textContent.startsWith("Time")).click();
seen.push(body.rows[0].dataset.name);
filter.value = "block/99";
filter.dispatchEvent(new Event("input"));
seen.push(document.getElementById("shown").value);
document.title = seen.join();
</script></body>`

func TestAThousandLayersInChromium(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("needs chromium, and no -short")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := os.WriteFile(path, []byte(strings.Replace(render(t, residual(1000)), "</body>", probe, 1)), 0o666); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom")
	if os.Geteuid() == 0 { // it does not start as root otherwise
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, browser, append(args, "--user-data-dir="+filepath.Join(dir, "profile"), "file://"+path)...).Output()
	const want = "<title>1000,true,true,0,1,#8,block/700,11 of 1000 layers</title>"
	if got := regexp.MustCompile(`<title>.*</title>`).Find(dom); err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
