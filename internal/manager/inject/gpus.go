package inject

import (
	"maps"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

var (
	acceleratorPattern = regexp.MustCompile(
		`^(nvidia\.com/gpu(\.shared)?|amd\.com/gpu|google\.com/tpu|habana\.ai/gaudi|gpu\.intel\.com/(i915|xe)|` +
			`aws\.amazon\.com/neuron(device)?|huawei\.com/Ascend\w+)$`)
	migPattern = regexp.MustCompile(`^nvidia\.com/mig-(\d)g\.`)
)

// migSlices is how many compute slices a whole GPU has.
const migSlices = 7

func requestedGPUs(c *corev1.Container) float64 {
	resources := corev1.ResourceList{}
	maps.Copy(resources, c.Resources.Requests)
	maps.Copy(resources, c.Resources.Limits)
	sevenths := 0.0
	for name, quantity := range resources {
		if acceleratorPattern.MatchString(string(name)) {
			sevenths += migSlices * quantity.AsApproximateFloat64()
		} else if match := migPattern.FindStringSubmatch(string(name)); match != nil {
			size, _ := strconv.ParseFloat(match[1], 64)
			sevenths += size * quantity.AsApproximateFloat64()
		}
	}
	return sevenths / migSlices
}

// gpus counts those of a multi-node engine's workers too, which show only in its parallel sizes.
func (c *command) gpus(args arguments) float64 {
	local := requestedGPUs(c.container)
	world := float64(max(1, args.count(flagTensorSize))) * float64(max(1, args.count(flagPipelineSize))) * float64(args.ranks())
	if world > 1 || !(local > 0) {
		local = max(local, world)
	}
	return min(local, maxGPUs)
}
