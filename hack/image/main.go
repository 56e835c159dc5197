// Command image packs static programs into a container image, with no Docker and no base image.
//
//	image --name NAME [--arch ARCH] (--push | --archive FILE) PROGRAM...
//
// The programs land in /, and the first is the entry point. The same programs always give the
// same digest, which --push prints.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/spf13/pflag"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := pflag.NewFlagSet("image", pflag.ContinueOnError)
	names := flags.StringArray("name", nil, "repository:tag; may be repeated")
	arch := flags.String("arch", runtime.GOARCH, "the architecture that the programs were built for")
	push := flags.Bool("push", false, "push, with the credentials of `docker login`, and print repository@digest")
	archive := flags.String("archive", "", "write a file for `docker load` or `ctr images import`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if len(*names) == 0 || flags.NArg() == 0 || *push == (*archive != "") {
		return errors.New("usage: image --name NAME (--push | --archive FILE) PROGRAM [PROGRAM]")
	}

	image, err := build(*arch, flags.Args())
	if err != nil {
		return err
	}
	tagged := map[name.Tag]v1.Image{}
	for _, n := range *names {
		tag, err := name.NewTag(n)
		if err != nil {
			return fmt.Errorf("%q is not repository:tag: %w", n, err)
		}
		tagged[tag] = image
	}
	if !*push {
		return tarball.MultiWriteToFile(*archive, tagged)
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	for tag := range tagged {
		if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		if _, err := fmt.Fprintln(out, tag.Digest(digest.String())); err != nil {
			return err
		}
	}
	return nil
}
