// Package kubetest starts a real API server with tokenweir's CRDs, for tests.
// KUBEBUILDER_ASSETS names the folder of kube-apiserver and etcd; `make test` sets it.
package kubetest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// SystemNamespace is the manager's own namespace.
const SystemNamespace = "tokenweir-system"

// patience is long, because tests share busy machines.
const patience = 2 * time.Minute

// Cluster is an API server without nodes or built-in controllers. Its client is an administrator's.
type Cluster struct {
	client.Client
	Config *rest.Config
	env    *envtest.Environment
}

// Start runs an API server until the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	// Without a logger, the library prints a stack trace. Only the first call counts.
	log.SetLogger(logr.Discard())
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{Paths: []string{configPath("crd/bases")}, ErrorIfPathMissing: true, MaxTime: patience},
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
	}
	// With this address it also starts on a machine without a default route.
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	config, err := env.Start()
	t.Cleanup(func() { _ = env.Stop() })
	Must(t, err)
	scheme := apiruntime.NewScheme()
	Must(t, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	admin, err := client.New(config, client.Options{Scheme: scheme})
	Must(t, err)
	return &Cluster{Client: admin, Config: config, env: env}
}

func configPath(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../../../config", name)
}

// User returns the credentials of a user who has no roles yet.
func (c *Cluster) User(t testing.TB, name string) *envtest.AuthenticatedUser {
	t.Helper()
	user, err := c.env.AddUser(envtest.User{Name: name}, &rest.Config{QPS: -1})
	Must(t, err)
	return user
}

// ManagerUser creates SystemNamespace, and a user with exactly the roles that the manager is shipped with.
func (c *Cluster) ManagerUser(t testing.TB) *envtest.AuthenticatedUser {
	t.Helper()
	const name = "tokenweir-manager"
	roles, err := os.ReadFile(configPath("rbac/role.yaml"))
	Must(t, err)
	Must(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: SystemNamespace}}))
	c.MustApply(t, SystemNamespace, string(roles))
	meta, subjects := metav1.ObjectMeta{Name: name, Namespace: SystemNamespace}, []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	Must(t, c.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}}))
	Must(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}}))
	return c.User(t, name)
}

// Namespace creates a namespace with a new name.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Must(t, c.Create(t.Context(), namespace))
	return namespace.Name
}

// Parse reads YAML documents. Those without an apiVersion get tokenweir's.
func Parse(t testing.TB, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		Must(t, err)
		if len(object.Object) == 0 {
			continue
		}
		if object.GetAPIVersion() == "" {
			object.SetAPIVersion(v1alpha1.GroupVersion.String())
		}
		objects = append(objects, object)
	}
}

// MustApply applies YAML documents on the server's side, as a GitOps tool does, and returns what was stored.
func (c *Cluster) MustApply(t testing.TB, namespace, manifests string) []*unstructured.Unstructured {
	t.Helper()
	objects := Parse(t, manifests)
	for _, object := range objects {
		if namespaced, _ := c.IsObjectNamespaced(object); namespaced {
			object.SetNamespace(namespace)
		}
		Must(t, c.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("test"), client.ForceOwnership))
	}
	return objects
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for check to return nil, and ends the test with its last error if that takes unreasonably long.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}
