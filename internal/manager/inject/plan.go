package inject

import (
	"cmp"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// plan is everything decided about a pod that can be protected.
type plan struct {
	pod      *corev1.Pod
	settings settings
	engine   *command
	// args are vLLM's, or empty if its command is hidden.
	args arguments
	// Clients reach the limiter on listenHost and port, and the limiter reaches the engine on enginePort.
	listenHost                  string
	port, enginePort, adminPort int
	rewrite                     []jsonpatch.Operation
	keyVariables                []corev1.EnvVar
	warnings                    []string
}

func makePlan(found findings, set settings) (*plan, *Refusal) {
	engine, refusal := found.engine(set)
	if refusal != nil {
		return nil, refusal
	}
	p := &plan{pod: found.pod, settings: set, engine: engine}
	if len(engine.launches) > 0 {
		p.args = engine.launches[0].args
	}
	placeEngine := p.moveEngine
	if set.enginePort != 0 {
		placeEngine = p.keepEngine
	}
	for _, step := range []func() *Refusal{p.checkPod, p.checkServer, placeEngine} {
		if refusal := step(); refusal != nil {
			return nil, refusal
		}
	}
	if p.keyVariables, refusal = engine.keyVariables(); refusal != nil {
		return nil, refusal
	}
	p.addWarnings()
	return p, nil
}

func (p *plan) checkPod() *Refusal {
	spec := &p.pod.Spec
	if spec.HostNetwork {
		return refuse(ReasonHostNetwork, "remove hostNetwork, and publish the port with hostPort or a Service",
			"the pod shares the node's loopback, so others on the node could reach vLLM around the limiter")
	}
	named := func(c corev1.Container) bool { return c.Name == ContainerName }
	if slices.ContainsFunc(spec.Containers, named) || slices.ContainsFunc(spec.InitContainers, named) {
		return refuse(ReasonNameTaken, "rename it", "the pod has its own container named %q", ContainerName)
	}
	if policyVolumeIndex(p.pod) >= 0 {
		return refuse(ReasonNameTaken, "rename it", "the pod has its own volume named %q", policyVolumeName)
	}
	return nil
}

func (p *plan) checkServer() *Refusal {
	for _, l := range p.engine.launches {
		var what, remedy string
		switch {
		case l.foreign || l.args.has(flagGRPC, flagGRPCPort):
			what, remedy = "serves gRPC or another API than OpenAI's", "run `vllm serve` with HTTP alone"
		case l.args.has(flagTLSKey, flagTLSCert):
			what, remedy = "serves TLS", "remove the --ssl flags, and end TLS at a gateway or in a service mesh"
		case l.args.has(flagSocket):
			what, remedy = "listens on a Unix socket", "remove --uds"
		case l.args.has(flagMultiPort):
			what, remedy = "opens a port for each rank", "run one pod for each rank, or let vLLM balance them behind one port"
		default:
			continue
		}
		return refuse(ReasonUnsupportedServer, remedy, "vLLM in the container %q %s", p.engine.container.Name, what)
	}
	return nil
}

// moveEngine sends vLLM to a loopback port and gives the limiter its old address.
func (p *plan) moveEngine() *Refusal {
	p.port = cmp.Or(p.settings.port, p.engine.port())
	if p.port == 0 {
		return refuse(ReasonUnknownPort, "name it in the annotation "+v1alpha1.PortAnnotation,
			"the pod spec does not show which port vLLM listens on in the container %q", p.engine.container.Name)
	}
	if router, found := routerIn(p.pod, p.engine.container); found && p.settings.port == 0 {
		return refuse(ReasonRouterInFront,
			fmt.Sprintf("bind both to 127.0.0.1 and name the router's new port in the annotation %s, "+
				"or accept a limiter behind the router with %s: \"%d\"", v1alpha1.EnginePortAnnotation, v1alpha1.PortAnnotation, p.port),
			"the container %q routes requests to vLLM, and may spend GPU time in other pods before a limiter behind it refuses", router)
	}
	if p.engine.isPrivate() && p.settings.port == 0 {
		p.listenHost = loopback
	}
	taken := portsIn(p.pod)
	taken[p.port] = true
	p.enginePort, p.adminPort = taken.take(firstEnginePort), taken.take(firstAdminPort)
	var ok bool
	if p.rewrite, ok = p.engine.moveTo(p.enginePort); !ok {
		return hidden(p.engine)
	}
	return nil
}

// keepEngine trusts the annotation that the server is on loopback already. The limiter checks that at run time.
func (p *plan) keepEngine() *Refusal {
	p.port, p.enginePort = cmp.Or(p.settings.port, defaultPort), p.settings.enginePort
	if p.port == p.enginePort {
		return refuse(ReasonInvalidAnnotation, "move the engine to another port, or name the clients' port in "+v1alpha1.PortAnnotation,
			"%s is %d, which is also the port on which the limiter would listen", v1alpha1.EnginePortAnnotation, p.port)
	}
	host, _ := p.args.value(flagHost)
	if len(p.engine.launches) > 0 && !p.engine.isPrivate() && isKnown(host) && !p.args.mayHideFlags() {
		return refuse(ReasonEngineExposed, "give vLLM --host 127.0.0.1, or remove the annotation",
			"%s is set, but vLLM in the container %q is not bound to 127.0.0.1", v1alpha1.EnginePortAnnotation, p.engine.container.Name)
	}
	taken := portsIn(p.pod)
	taken[p.port], taken[p.enginePort] = true, true
	p.adminPort = taken.take(firstAdminPort)
	return nil
}

func (p *plan) addWarnings() {
	if p.hasOwnPreStop() {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"the container %q keeps its own preStop hook, so streams that outlast the hook are cut", p.engine.container.Name))
	}
	if p.args.has(flagConfig) {
		p.warnings = append(p.warnings,
			"vLLM's --config file is not read: give --api-key and --max-num-seqs as flags if the file sets them")
	}
	if p.args.has(flagMaxSeqs) && p.args.count(flagMaxSeqs) == 0 {
		p.warnings = append(p.warnings,
			"--max-num-seqs is known only at run time: set capacity.concurrencyPerReplica in the ModelPool")
	}
}

func (p *plan) hasOwnPreStop() bool {
	lifecycle := p.engine.container.Lifecycle
	return lifecycle != nil && lifecycle.PreStop != nil
}
