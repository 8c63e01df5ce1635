// Command release builds quern's archives for each system, and their checksums. Run it from the top of the repository:
//
//	go run ./internal/release v1.0.0
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const systems = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

// stamp is every file's time, so that the same source gives the same archives.
var stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

func main() {
	log.SetFlags(0)
	dir := flag.String("o", "dist", "write to this `folder`")
	only := flag.String("systems", systems, "build for these `systems`")
	flag.Parse()
	if flag.NArg() != 1 || !regexp.MustCompile(`^v\d[\w.+-]*$`).MatchString(flag.Arg(0)) {
		log.Fatal("usage: go run ./internal/release [-o folder] [-systems linux/amd64,…] v1.2.3")
	}
	if err := release(*dir, flag.Arg(0), strings.Split(*only, ",")); err != nil {
		log.Fatal(err)
	}
}

func release(dir, version string, systems []string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, system := range systems {
		goos, goarch, _ := strings.Cut(system, "/")
		files, err := build(goos, goarch, version)
		if err != nil {
			return fmt.Errorf("%s: %w", system, err)
		}
		folder, extension, pack := "quern_"+version+"_"+goos+"_"+goarch, ".tar.gz", packTar
		if goos == "windows" {
			extension, pack = ".zip", packZip
		}
		var archive bytes.Buffer
		path := filepath.Join(dir, folder+extension)
		if err = pack(&archive, folder, files); err == nil {
			err = os.WriteFile(path, archive.Bytes(), 0o666)
		}
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive.Bytes()), folder+extension)
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o666)
}

// build returns one archive's files.
func build(goos, goarch, version string) ([]file, error) {
	run := func(args ...string) (string, error) {
		cmd := exec.Command("go", args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}
	scratch, err := os.MkdirTemp("", "quern-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	name := "quern"
	if goos == "windows" {
		name += ".exe"
	}
	if _, err := run("build", "-trimpath", "-ldflags=-s -w -X main.version="+version, "-o", filepath.Join(scratch, name), "./cmd/quern"); err != nil {
		return nil, err
	}
	binary, binaryErr := os.ReadFile(filepath.Join(scratch, name))
	license, licenseErr := os.ReadFile("LICENSE")
	modules, listErr := run("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", "./cmd/quern")
	root, rootErr := run("env", "GOROOT")
	if err := errors.Join(binaryErr, licenseErr, listErr, rootErr); err != nil {
		return nil, err
	}
	notices, err := licenses(append(strings.Split(modules, "\n"), "Go "+root))
	return []file{{name, 0o755, binary}, {"LICENSE", 0o644, license}, {"THIRD_PARTY_LICENSES", 0o644, notices}}, err
}

// licenses joins the licences of what the binary links. Each module is its name, a space and its folder.
func licenses(modules []string) (text []byte, err error) {
	slices.Sort(modules)
	for _, module := range slices.Compact(modules) {
		name, dir, _ := strings.Cut(module, " ")
		paths, _ := filepath.Glob(filepath.Join(dir, "LICEN[CS]E*"))
		if len(paths) == 0 {
			return nil, fmt.Errorf("%s has no licence file", name)
		}
		license, err := os.ReadFile(paths[0])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "==== %s ====\n\n%s\n", name, license)
	}
	return text, nil
}

func packTar(w io.Writer, folder string, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: folder + "/" + f.name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: stamp}); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func packZip(w io.Writer, folder string, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		contents, err := archive.CreateHeader(&zip.FileHeader{Name: folder + "/" + f.name, Method: zip.Deflate, Modified: stamp})
		if err != nil {
			return err
		}
		if _, err := contents.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
