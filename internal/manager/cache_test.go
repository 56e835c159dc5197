package manager

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/internal/manager/controller"
)

func testCacheIsLean(s *space) {
	s.MustApply(s.t, s.name, `
{apiVersion: v1, kind: Secret, metadata: {name: keys, annotations: {copy: sesame}}, stringData: {web: sesame}}
---
{apiVersion: v1, kind: Pod, metadata: {name: unrelated}, spec: {containers: [{name: app, image: app}]}}`)
	s.StartPod(s.t, s.name, "engine", "chat", limiterImage)

	opts, err := controller.CacheOptions()
	must(s.t, err)
	cached, err := cache.New(s.Config, opts)
	must(s.t, err)
	ctx := s.t.Context()
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() { _ = cached.Start(ctx) })

	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	eventually(s.t, func() error { return cached.Get(ctx, s.key("keys"), secret) })
	var pods corev1.PodList
	eventually(s.t, func() error {
		must(s.t, cached.List(ctx, &pods, client.InNamespace(s.name)))
		return expect(len(pods.Items) > 0, pods)
	})
	if secret.Annotations != nil || secret.ManagedFields != nil || len(pods.Items) != 1 || pods.Items[0].Name != "engine" {
		s.t.Errorf("cached %+v and %d pods", secret, len(pods.Items))
	}
}
