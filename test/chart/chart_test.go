package chart

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	psa "k8s.io/pod-security-admission/api"
	podsecurity "k8s.io/pod-security-admission/policy"
)

func managerPod(t *testing.T, all objects) corev1.PodTemplateSpec {
	t.Helper()
	return typed[appsv1.Deployment](t, all, "Deployment/tokenweir-manager").Spec.Template
}

func redisPod(t *testing.T, all objects) corev1.PodTemplateSpec {
	t.Helper()
	return typed[appsv1.StatefulSet](t, all, "StatefulSet/tokenweir-redis").Spec.Template
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	t.Helper()
	s, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		t.Fatal(err)
	}
	return s.Matches(set)
}

func TestLint(t *testing.T) {
	if _, err := output(t, "helm", "lint", "--strict", "../../charts/tokenweir", "--set=image.repository="+image); err != nil {
		t.Fatal(err)
	}
}

func TestRendersTheSameTwiceWithNothingForASyncToRevert(t *testing.T) {
	all := render(t)
	if !reflect.DeepEqual(all, render(t)) {
		t.Error("two renders differ")
	}
	for _, id := range []string{"Secret/tokenweir-webhook", "Secret/tokenweir-redis"} {
		if secret := typed[corev1.Secret](t, all, id); secret.Data != nil || secret.StringData != nil {
			t.Errorf("%s has data, which the manager owns", id)
		}
	}
	if hook := typed[admissionv1.MutatingWebhookConfiguration](t, all, "MutatingWebhookConfiguration/tokenweir").Webhooks[0]; hook.ClientConfig.CABundle != nil {
		t.Error("the webhook has a caBundle, which the manager owns")
	}
}

func TestKustomizeInstallsWhatHelmDoes(t *testing.T) {
	text, err := output(t, "../../hack/install-yaml.sh", image+":v7")
	if err != nil {
		t.Fatal(err)
	}
	got, want := parse(t, text), render(t, "image.tag=v7")
	delete(got, "Namespace/tokenweir-system")
	if g, w := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(g, w) {
		t.Fatalf("kustomize has %v, Helm %v", g, w)
	}
	for id, object := range want {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
		if object.GetKind() == "CustomResourceDefinition" {
			object.SetAnnotations(got[id].GetAnnotations())
		}
		if !reflect.DeepEqual(got[id], object) {
			t.Errorf("%s differs:\nkustomize %v\nHelm      %v", id, got[id], object)
		}
	}
}

func TestPodsPassPodSecurityRestricted(t *testing.T) {
	evaluator, err := podsecurity.NewEvaluator(podsecurity.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	all := render(t)
	for _, pod := range []corev1.PodTemplateSpec{managerPod(t, all), redisPod(t, all)} {
		results := evaluator.EvaluatePod(psa.LevelVersion{Level: psa.LevelRestricted, Version: psa.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
		if result := podsecurity.AggregateCheckResults(results); !result.Allowed {
			t.Errorf("%s: %s", pod.Spec.Containers[0].Name, result.ForbiddenDetail())
		}
	}
}

func TestWebhookFailsClosedOnLabelledPodsOnly(t *testing.T) {
	all := render(t, "webhook.excludeNamespaces={infra}")
	hook := typed[admissionv1.MutatingWebhookConfiguration](t, all, "MutatingWebhookConfiguration/tokenweir").Webhooks[0]
	if *hook.FailurePolicy != admissionv1.Fail {
		t.Errorf("failurePolicy = %s", *hook.FailurePolicy)
	}
	if !selects(t, hook.ObjectSelector, labels.Set{"tokenweir.io/pool": "chat"}) || selects(t, hook.ObjectSelector, labels.Set{"app": "vllm"}) {
		t.Errorf("objectSelector = %v", hook.ObjectSelector)
	}
	for namespace, want := range map[string]bool{"inference": true, "kube-system": false, "tokenweir-system": false, "infra": false} {
		if got := selects(t, hook.NamespaceSelector, labels.Set{corev1.LabelMetadataName: namespace}); got != want {
			t.Errorf("namespace %s selected = %t", namespace, got)
		}
	}
}

func TestDisruptionBudgetKeepsOneManagerButNeverBlocksADrain(t *testing.T) {
	all := render(t)
	budget := typed[policyv1.PodDisruptionBudget](t, all, "PodDisruptionBudget/tokenweir-manager").Spec
	replicas := *typed[appsv1.Deployment](t, all, "Deployment/tokenweir-manager").Spec.Replicas
	if replicas != 2 || budget.MaxUnavailable.IntValue() != 1 || !selects(t, budget.Selector, managerPod(t, all).Labels) {
		t.Errorf("%d replicas with budget %+v", replicas, budget)
	}
	if render(t, "manager.replicas=1")["PodDisruptionBudget/tokenweir-manager"] != nil {
		t.Error("a single replica has a budget")
	}
}

func TestAggregatedRolesOnlyRead(t *testing.T) {
	all, aggregated := render(t), 0
	for id, object := range all {
		for label := range object.GetLabels() {
			if !strings.HasPrefix(label, "rbac.authorization.k8s.io/aggregate-to-") {
				continue
			}
			aggregated++
			for _, rule := range typed[rbacv1.ClusterRole](t, all, id).Rules {
				if !slices.Equal(rule.Verbs, []string{"get", "list", "watch"}) {
					t.Errorf("%s grants %v", id, rule.Verbs)
				}
			}
		}
	}
	if aggregated == 0 {
		t.Error("no role is aggregated")
	}
}

func TestCRDsAreKeptAndCanBeLeftOut(t *testing.T) {
	kept := func(all objects) (n int) {
		for _, object := range all {
			if object.GetKind() == "CustomResourceDefinition" && object.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
				n++
			}
		}
		return n
	}
	with, without := render(t), render(t, "crds.enabled=false")
	if kept(with) != 4 || len(with)-len(without) != 4 {
		t.Errorf("%d kept CRDs; the switch removes %d objects", kept(with), len(with)-len(without))
	}
}

func TestRedisFlags(t *testing.T) {
	const own = "--redis-address=tokenweir-redis.tokenweir-system.svc:6379"
	for name, c := range map[string]struct{ values, flags, objects string }{
		"own":          {"redis.persistence.enabled=false", own + " --redis-secret=tokenweir-redis --redis-generate-password", "Secret Service StatefulSet"},
		"own password": {"redis.existingSecret=mine", own + " --redis-exact-password --redis-secret=mine", "Service StatefulSet"},
		"single":       {"redis.external.addresses={r:1},redis.external.db=3", "--redis-address=r:1 --redis-mode=single --redis-db=3", ""},
		"sentinel": {
			"redis.external.addresses={a:1,b:2},redis.external.mode=sentinel,redis.external.masterName=m,redis.external.username=u,redis.external.tls=true,redis.external.tlsServerName=n,redis.existingSecret=mine",
			"--redis-address=a:1,b:2 --redis-mode=sentinel --redis-db=0 --redis-master-name=m --redis-username=u --redis-tls --redis-tls-server-name=n --redis-secret=mine", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := render(t, c.values)
			flags := slices.DeleteFunc(managerPod(t, all).Spec.Containers[0].Args, func(arg string) bool { return !strings.HasPrefix(arg, "--redis-") })
			if got := strings.Join(flags, " "); got != c.flags {
				t.Errorf("flags = %s\nwant    %s", got, c.flags)
			}
			kinds := slices.DeleteFunc([]string{"Secret", "Service", "StatefulSet"}, func(kind string) bool { return all[kind+"/tokenweir-redis"] == nil })
			if got := strings.Join(kinds, " "); got != c.objects {
				t.Errorf("Redis objects = %q, want %q", got, c.objects)
			}
		})
	}
}

func TestPullSecretsAndExtraArgsReachTheManager(t *testing.T) {
	pod := managerPod(t, render(t, "imagePullSecrets[0].name=a,imagePullSecrets[1].name=b,manager.extraArgs={--log-level=debug}")).Spec
	args := pod.Containers[0].Args
	if len(pod.ImagePullSecrets) != 2 || !slices.Contains(args, "--limiter-image-pull-secrets=a,b") || args[len(args)-1] != "--log-level=debug" {
		t.Errorf("pull secrets %v, args %v", pod.ImagePullSecrets, args)
	}
}

func TestNetworkPolicyAdmitsOnlyTheManagerAndPoolsToRedis(t *testing.T) {
	if render(t)["NetworkPolicy/tokenweir-redis"] != nil {
		t.Error("the policy is on by default")
	}
	all := render(t, "networkPolicy.enabled=true")
	if manager := typed[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/tokenweir-manager").Spec; !selects(t, &manager.PodSelector, managerPod(t, all).Labels) {
		t.Error("the manager's policy does not select it")
	}
	redis := typed[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/tokenweir-redis").Spec
	if !selects(t, &redis.PodSelector, redisPod(t, all).Labels) {
		t.Error("Redis's policy does not select it")
	}
	admits := func(pod labels.Set, sameNamespace bool) bool {
		return slices.ContainsFunc(redis.Ingress[0].From, func(peer networkingv1.NetworkPolicyPeer) bool {
			return selects(t, peer.PodSelector, pod) && (sameNamespace || peer.NamespaceSelector != nil)
		})
	}
	manager := managerPod(t, all).Labels
	if !admits(manager, true) || !admits(labels.Set{"tokenweir.io/pool": "chat"}, false) || admits(manager, false) || admits(labels.Set{"app": "web"}, true) {
		t.Errorf("ingress = %+v", redis.Ingress)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"image.repository=":                                           "no image is published",
		"image.digest=latest":                                         "digest",
		"manager.replicas=0":                                          "replicas",
		"redis.volume.enabled=true":                                   "volume",
		"redis.external.tls=true":                                     "addresses is empty",
		"redis.external.addresses={redis://user:password@r:1}":        "addresses",
		"redis.external.addresses={a:1,b:2}":                          "sentinel or cluster",
		"redis.external.addresses={a:1},redis.external.mode=sentinel": "masterName",
		"redis.external.addresses={a:1},redis.external.mode=cluster,redis.external.db=1": "must be 0",
	} {
		if _, err := template(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want one naming %q", values, err, want)
		}
	}
}
