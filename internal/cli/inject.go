package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
)

func newInjectCommand() *cobra.Command {
	var paths []string
	var preview injectionPreview
	cmd := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Print workloads as they will run with the limiter, or why they are refused",
		Long: "Inject runs the webhook's rewrite offline, on every pod template that has the label " + v1alpha1.PoolLabel + ".\n" +
			"The workloads go to standard output, and a verdict for each template to standard error.\n" +
			"It is a preview: in a cluster the label is all that a workload needs.",
		Example: "  tokenweir inject -f vllm.yaml --pool llama\n" +
			"  kubectl get deployment vllm -o yaml | tokenweir inject -f - --pool llama",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, err := manifest.ReadDocuments(paths, cmd.InOrStdin())
			if err != nil {
				return err
			}
			preview.out, preview.verdicts = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return preview.run(documents)
		},
	}
	addFilenameFlag(cmd, &paths)
	cmd.Flags().StringVar(&preview.pool, "pool", "", "first give this pool's label to templates that run an engine and have none")
	cmd.Flags().StringVar(&preview.options.Image, "limiter-image", "LIMITER_IMAGE", "the image to show for the sidecar")
	return cmd
}

type injectionPreview struct {
	pool          string
	options       inject.Options
	out, verdicts io.Writer

	judged, refused int
}

func (p *injectionPreview) run(documents []manifest.Document) error {
	for _, document := range documents {
		if err := p.printWorkload(document); err != nil {
			return err
		}
	}
	switch {
	case p.refused > 0:
		return fmt.Errorf("%d of %d pod templates would be refused", p.refused, p.judged)
	case p.judged == 0 && p.pool != "":
		return errors.New("no pod template appears to run vLLM")
	case p.judged == 0:
		return fmt.Errorf("no pod template has the label %s; add it, or try --pool NAME", v1alpha1.PoolLabel)
	}
	return nil
}

// printWorkload prints nothing for an object that has no pod in a pool, such as a Secret, or whose pods cannot start.
func (p *injectionPreview) printWorkload(document manifest.Document) error {
	judged, refused := p.judged, p.refused
	for _, template := range findPodTemplates(document.Object) {
		where := fmt.Sprintf("%s:%d: %s/%s %s", document.File, document.Line, document.Object.GetKind(), document.Object.GetName(), template.path)
		verdicts, err := p.judge(template)
		if err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
		for _, verdict := range verdicts {
			fmt.Fprintf(p.verdicts, "%s: %s\n", where, verdict)
		}
	}
	if p.judged == judged || p.refused > refused {
		return nil
	}
	text, err := yaml.Marshal(document.Object.Object)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(p.out, "---\n%s", text)
	return err
}

func (p *injectionPreview) judge(template podTemplate) ([]string, error) {
	pod, err := template.pod()
	if err != nil {
		return nil, err
	}
	_, labelled := pod.Labels[v1alpha1.PoolLabel]
	if !labelled {
		if p.pool == "" {
			return nil, nil
		}
		pod.Labels[v1alpha1.PoolLabel] = p.pool
	}
	result, refusal := inject.Pod(pod, p.options)
	if !labelled && refusal != nil && refusal.Reason == inject.ReasonNoEngine {
		return []string{"skipped: " + refusal.Cause}, nil
	}
	p.judged++
	switch {
	case refusal != nil:
		p.refused++
		return []string{"refused: " + refusal.String()}, nil
	case result.Worker:
		return []string{"left alone: a worker serves no HTTP"}, nil
	case len(result.Patch) == 0:
		return []string{"injected already"}, nil
	}
	verdicts := []string{"injected"}
	for _, warning := range result.Warnings {
		verdicts = append(verdicts, "warning: "+warning)
	}
	return verdicts, template.apply(pod.Labels[v1alpha1.PoolLabel], result.Patch)
}
