package webhook

import (
	"context"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/tokenweir/tokenweir/internal/manager/inject"
)

type handler struct {
	options inject.Options
	events  events.EventRecorder
}

func (h *handler) Handle(_ context.Context, req admission.Request) admission.Response {
	// A running pod's containers cannot change, so a patch would only block its updates.
	if req.Operation != admissionv1.Create {
		return admission.Allowed("")
	}
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	result, refusal := inject.Pod(&pod, h.options)
	if refusal != nil {
		h.tellOwner(req, &pod, string(refusal.Reason), refusal.String())
		return admission.Denied("tokenweir cannot protect this pod: " + refusal.String())
	}
	for _, warning := range result.Warnings {
		h.tellOwner(req, &pod, "InjectionAdvice", warning)
	}
	return admission.Patched("", result.Patch...).WithWarnings(result.Warnings...)
}

// tellOwner records an Event, since a controller that creates pods shows the answer to nobody.
func (h *handler) tellOwner(req admission.Request, pod *corev1.Pod, reason, note string) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || req.DryRun != nil && *req.DryRun {
		return
	}
	regarding := &corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: req.Namespace, Name: owner.Name, UID: owner.UID,
	}
	h.events.Eventf(regarding, nil, corev1.EventTypeWarning, reason, "Inject", "%s", note)
}
