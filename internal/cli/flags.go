package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// addFilenameFlag adds kubectl's -f, which must be given at least once.
func addFilenameFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "a manifest file, a folder of them, or - for standard input; may be repeated")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
}

// addOutputFlag adds -o. The first format is the default.
func addOutputFlag(cmd *cobra.Command, formats ...string) *choice {
	format := &choice{value: formats[0], allowed: formats}
	cmd.Flags().VarP(format, "output", "o", "output format")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return format
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// redisURLVariable stands in for --redis, and keeps a password out of the process list.
const redisURLVariable = "TOKENWEIR_REDIS_URL"

// namesObject tells whether NAME or NAMESPACE/NAME, as a user typed it, fits an id.
func namesObject(typed, id string) bool {
	_, name, _ := strings.Cut(id, "/")
	return typed == id || typed == name
}

// addDefaultNamespaceFlag adds -n to a command that reads files and no kubeconfig.
func addDefaultNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "default", "the namespace of objects that name none")
}
