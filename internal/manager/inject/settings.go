package inject

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

const maxGPUs = 4096

// settings are a pod's annotations; zero means not given.
type settings struct {
	container        string
	port, enginePort int
	gpus             float64
	cpu, memory      resource.Quantity
	logRequests      bool
}

func readSettings(pod *corev1.Pod) (settings, *Refusal) {
	var set settings
	for _, name := range slices.Sorted(maps.Keys(pod.Annotations)) {
		value := pod.Annotations[name]
		if err := set.read(pod, name, value); err != nil {
			return set, refuse(ReasonInvalidAnnotation, "set it to "+err.Error(), "the annotation %s is %.64q", name, value)
		}
	}
	return set, nil
}

// read returns an error that describes the values allowed.
func (s *settings) read(pod *corev1.Pod, name, value string) (err error) {
	switch name {
	case v1alpha1.ContainerAnnotation:
		s.container = value
		names := make([]string, len(pod.Spec.Containers))
		for i, c := range pod.Spec.Containers {
			names[i] = c.Name
		}
		if !slices.Contains(names, value) {
			return fmt.Errorf("one of the pod's containers: %s", strings.Join(names, ", "))
		}
	case v1alpha1.PortAnnotation:
		s.port, err = parsePort(value)
	case v1alpha1.EnginePortAnnotation:
		s.enginePort, err = parsePort(value)
	case v1alpha1.GPUsAnnotation:
		if s.gpus, err = strconv.ParseFloat(value, 64); err != nil || !(s.gpus >= 0.001 && s.gpus <= maxGPUs) {
			return fmt.Errorf("a number from 0.001 to %d", maxGPUs)
		}
	case v1alpha1.LimiterCPUAnnotation:
		s.cpu, err = parseQuantity(value, "10m", "64")
	case v1alpha1.LimiterMemoryAnnotation:
		s.memory, err = parseQuantity(value, "64Mi", "64Gi")
	case v1alpha1.LogRequestsAnnotation:
		if s.logRequests, err = strconv.ParseBool(value); err != nil {
			return errors.New(`"true" or "false"`)
		}
	}
	return err
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port number from 1 to 65535")
	}
	return int(port), nil
}

func parseQuantity(text, least, most string) (resource.Quantity, error) {
	allowed := fmt.Errorf("a quantity from %s to %s", least, most)
	// An exponent such as 1e999999999 makes parsing and comparing take minutes.
	if len(text) > 16 || strings.ContainsAny(text, "eE") {
		return resource.Quantity{}, allowed
	}
	q, err := resource.ParseQuantity(text)
	if err != nil || q.Cmp(resource.MustParse(least)) < 0 || q.Cmp(resource.MustParse(most)) > 0 {
		return resource.Quantity{}, allowed
	}
	return q, nil
}

func checkPoolName(pool string) *Refusal {
	if len(validation.IsDNS1123Subdomain(pool)) > 0 {
		return refuse(ReasonInvalidPool, "set it to the name of a ModelPool in the pod's namespace",
			"the label %s is %.64q, which cannot name an object", v1alpha1.PoolLabel, pool)
	}
	return nil
}
