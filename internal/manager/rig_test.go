package manager

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const (
	limiterImage = "limiter:current"
	poolKind     = v1alpha1.KindModelPool
	tenantKind   = v1alpha1.KindTenantQuota
)

var must, eventually = kubetest.Must, kubetest.Eventually

// rig is a real API server, a real Redis, and a manager with the shipped roles.
type rig struct {
	*kubetest.Cluster
	redis          *redistest.Server
	conn           *redisconn.Conn
	manager        *rest.Config
	metricsAddress string
	stopManager    func()

	mu sync.Mutex
	// writes has the method and path of each write that the manager has sent.
	writes []string
}

func startRig(t *testing.T) *rig {
	r := &rig{Cluster: kubetest.Start(t), redis: redistest.Start(t)}
	r.conn = redistest.Open(t, r.redis.Config())
	r.manager = rest.CopyConfig(r.ManagerUser(t).Config())
	r.manager.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{r, next} })
	r.metricsAddress = freeport.Address(t).String()
	r.startManager(t, "--metrics-bind-address="+r.metricsAddress)
	t.Cleanup(func() { r.stopManager() })
	return r
}

type recorder struct {
	*rig
	next http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		r.mu.Lock()
		r.writes = append(r.writes, req.Method+" "+req.URL.Path)
		r.mu.Unlock()
	}
	return r.next.RoundTrip(req)
}

func (r *rig) startManager(t *testing.T, extraArgs ...string) {
	var opts Options
	flags := flag.NewFlagSet("manager", flag.ContinueOnError)
	opts.BindFlags(flags)
	must(t, flags.Parse(append([]string{
		"--limiter-image=" + limiterImage, "--redis-address=" + r.redis.Addr, "--webhook-port=0", "--health-probe-bind-address=0",
		"--metrics-bind-address=0", "--usage-interval=100ms", "--status-writes-per-second=500",
	}, extraArgs...)))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, r.manager, opts); err != nil && ctx.Err() == nil {
			panic(fmt.Sprint("the manager stopped: ", err))
		}
	})
	r.stopManager = func() { cancel(); running.Wait() }
}

// space is one test's namespace.
type space struct {
	*rig
	t    *testing.T
	name string
}

func (r *rig) space(t *testing.T) *space {
	s := &space{r, t, r.Namespace(t)}
	// Pods that no longer report would hold up the cluster's brake.
	t.Cleanup(func() { must(t, r.DeleteAllOf(context.Background(), &corev1.Pod{}, client.InNamespace(s.name))) })
	return s
}

func (s *space) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.name, Name: name}
}

func manifest(kind, name, spec string) string {
	return fmt.Sprintf("{kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec)
}

func secretManifest(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: %s}", name, data)
}

func hashed(name, key string) string {
	return fmt.Sprintf("{name: %s, sha256: '%x'}", name, sha256.Sum256([]byte(key)))
}

func (s *space) apply(kind, name, spec string) { s.MustApply(s.t, s.name, manifest(kind, name, spec)) }

func (s *space) get(kind, name string) *unstructured.Unstructured {
	s.t.Helper()
	object := kubetest.Parse(s.t, manifest(kind, name, "{}"))[0]
	must(s.t, s.Get(s.t.Context(), s.key(name), object))
	return object
}

func (s *space) annotate(kind, name, annotation, value string) {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, annotation, value)
	must(s.t, s.Patch(s.t.Context(), s.get(kind, name), client.RawPatch("application/merge-patch+json", []byte(patch))))
}

// await waits until the status describes the object as it is now, with the given verdict of kstatus and reason for Ready.
func (s *space) await(kind, name string, verdict kstatus.Status, reason string) v1alpha1.Rollout {
	s.t.Helper()
	var rollout v1alpha1.Rollout
	eventually(s.t, func() error {
		object := s.get(kind, name)
		judged, err := kstatus.Compute(object)
		must(s.t, err)
		rollout = v1alpha1.Rollout{}
		must(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object["status"].(map[string]any), &rollout))
		ready := meta.FindStatusCondition(rollout.Conditions, v1alpha1.ConditionReady)
		if judged.Status != verdict || ready == nil || ready.Reason != reason || ready.ObservedGeneration != object.GetGeneration() ||
			rollout.ObservedBrake != object.GetAnnotations()[v1alpha1.BrakeAnnotation] {
			return fmt.Errorf("%s %s is %s, with %+v; want %s, %s", kind, name, judged.Status, rollout, verdict, reason)
		}
		return nil
	})
	return rollout
}

func (s *space) awaitEnforcing(kind, name string) {
	s.t.Helper()
	s.await(kind, name, kstatus.CurrentStatus, v1alpha1.ReasonEnforcing)
}

// awaitHeldBy waits until the object waits for exactly that pod.
func (s *space) awaitHeldBy(kind, name, pod string) {
	s.t.Helper()
	eventually(s.t, func() error {
		rollout := s.await(kind, name, kstatus.InProgressStatus, v1alpha1.ReasonAwaitingPods)
		return expect(!rollout.InForce && slices.Equal(rollout.UnconfirmedPods, []string{compiler.ID(s.name, pod)}), rollout)
	})
}

func expect(ok bool, got any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("still %+v", got)
}

// awaitObject waits until a typed object passes a test, and returns it.
func awaitObject[T any, P interface {
	*T
	client.Object
}](s *space, name string, ok func(P) bool) P {
	s.t.Helper()
	var object P
	eventually(s.t, func() error {
		object = new(T)
		if err := s.Get(s.t.Context(), s.key(name), object); err != nil {
			return err
		}
		return expect(ok(object), object)
	})
	return object
}

func (s *space) awaitPolicy(pool string, ok func(*policy.Policy) bool) *policy.Policy {
	s.t.Helper()
	var p *policy.Policy
	awaitObject(s, policy.SecretName(pool), func(secret *corev1.Secret) bool {
		var err error
		p, err = policy.Decode(secret.Data[policy.File])
		return err == nil && ok(p)
	})
	return p
}

func (s *space) policy(pool string) *policy.Policy {
	return s.awaitPolicy(pool, func(*policy.Policy) bool { return true })
}

func (s *space) awaitEvent(reason, text string) {
	s.t.Helper()
	eventually(s.t, func() error {
		var events eventsv1.EventList
		must(s.t, s.List(s.t.Context(), &events, client.InNamespace(s.name)))
		return expect(slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Reason == reason && strings.Contains(e.Note, text)
		}), events.Items)
	})
}

// takeWrites returns and forgets the manager's writes to this namespace.
func (s *space) takeWrites() (writes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = slices.DeleteFunc(s.writes, func(write string) bool {
		mine := strings.Contains(write, "/namespaces/"+s.name+"/")
		if mine {
			writes = append(writes, write)
		}
		return mine
	})
	return writes
}

// pod stands in for a kubelet, which remounts the policy only when the pod is patched, and for the limiter that reports it.
type pod struct {
	mu     sync.Mutex
	report fleet.Report
	// frozen holds back remounts, and missed is the number of patches that lose the race with the Secret.
	frozen bool
	missed int
}

func (p *pod) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *pod) freeze(frozen bool) { p.change(func() { p.frozen = frozen }) }

func (s *space) runPod(name, pool string) *pod {
	s.StartPod(s.t, s.name, name, pool, limiterImage)
	p := &pod{report: fleet.Report{Pod: name, Ready: true, Load: fleet.Load{Slots: 8}}}
	ctx, board := s.t.Context(), fleet.NewRedis(s.conn)
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() {
		for seen := "not mounted yet"; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			var object corev1.Pod
			var secret corev1.Secret
			if s.Get(ctx, s.key(name), &object) != nil {
				continue
			}
			p.mu.Lock()
			if refresh := object.Annotations[v1alpha1.RefreshAnnotation]; refresh != seen && !p.frozen {
				seen = refresh
				if p.missed > 0 {
					p.missed--
				} else if s.Get(ctx, s.key(policy.SecretName(pool)), &secret) == nil {
					p.report.PolicyVersion = policy.VersionOf(secret.Data[policy.File])
				}
			}
			report := p.report
			p.mu.Unlock()
			_, _ = board.Report(ctx, compiler.ID(s.name, pool), report)
		}
	})
	return p
}
