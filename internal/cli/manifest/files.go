// Package manifest reads Kubernetes manifests from files and validates tokenweir's kinds without a cluster.
package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 64 << 20

// File is the text of one manifest file.
type File struct {
	Name string
	Text string
}

// ReadFiles reads each path: a file, a folder with all that is below it, or "-" for stdin.
func ReadFiles(paths []string, stdin io.Reader) ([]File, error) {
	var files []File
	for _, name := range paths {
		found, err := readPath(name, stdin)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

func readPath(name string, stdin io.Reader) ([]File, error) {
	if name == "-" {
		file, err := readText("stdin", stdin)
		return []File{file}, err
	}
	source, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return ReadFolder(os.DirFS(name), name)
	}
	file, err := readText(name, source)
	return []File{file}, err
}

// ReadFolder reads the YAML and JSON files of a tree. It leaves out kustomization files and hidden
// entries, which hold editors' drafts and the second copy of a mounted ConfigMap.
func ReadFolder(folder fs.FS, folderName string) ([]File, error) {
	var files []File
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", folderName, err)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || !isManifestName(entry.Name()) {
			return nil
		}
		source, err := folder.Open(name)
		if err != nil {
			return fmt.Errorf("%s: %w", folderName, err)
		}
		defer source.Close()
		file, err := readText(filepath.Join(folderName, name), source)
		files = append(files, file)
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: no .yaml, .yml or .json file in this folder", folderName)
	}
	return files, err
}

func isManifestName(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) && !strings.HasPrefix(name, "kustomization.")
}

func readText(name string, source io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return File{}, fmt.Errorf("%s: %w", name, err)
	case len(data) == 0:
		return File{}, fmt.Errorf("%s: the file is empty", name)
	case len(data) > maxFileBytes:
		return File{}, fmt.Errorf("%s: larger than %d MiB; split it", name, maxFileBytes>>20)
	}
	return File{Name: name, Text: string(data)}, nil
}
