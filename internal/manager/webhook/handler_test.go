package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func review(t testing.TB, operation admissionv1.Operation, object any) []byte {
	raw, err := json.Marshal(object)
	must(t, err)
	body, err := json.Marshal(admissionv1.AdmissionReview{
		Request: &admissionv1.AdmissionRequest{Operation: operation, Object: runtime.RawExtension{Raw: raw}},
	})
	must(t, err)
	return body
}

func post(server http.Handler, body []byte) string {
	request, response := httptest.NewRequest(http.MethodPost, Path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	server.ServeHTTP(response, request)
	return response.Body.String()
}

func TestAnswersWithoutAPatch(t *testing.T) {
	server := &admission.Webhook{Handler: &handler{}}
	for want, body := range map[string][]byte{
		`"allowed":true`: review(t, admissionv1.Update, vllmPod("a")),
		`"code":400`:     review(t, admissionv1.Create, map[string]int{"spec": 1}),
	} {
		if got := post(server, body); !strings.Contains(got, want) || strings.Contains(got, `"patch"`) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// The time is for a whole review, from its JSON to the answer's, without TLS.
func BenchmarkAdmission(b *testing.B) {
	ctrl.SetLogger(logr.Discard())
	for _, scale := range []int{1, 10} {
		pod := vllmPod("a")
		engine := &pod.Spec.Containers[0]
		engine.Command[2] = strings.Repeat("echo \"preparing $(VARIABLE_0)\" && mkdir -p /cache/\"$HOSTNAME\"\n", 5*scale) +
			"exec vllm serve m" + strings.Repeat(" \\\n  --some-option \"$VARIABLE_1\"", 15*scale) + " --port 8000\n"
		for i := range 20 * scale {
			engine.Env = append(engine.Env, corev1.EnvVar{Name: fmt.Sprint("VARIABLE_", i), Value: "a value of ordinary length"})
		}
		for i := range scale {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("helper-", i), Args: []string{"--listen=:8080"}})
		}
		body, server := review(b, admissionv1.Create, pod), &admission.Webhook{Handler: &handler{}}
		b.Run(fmt.Sprintf("%dx", scale), func(b *testing.B) {
			for b.Loop() {
				if !strings.Contains(post(server, body), `"patch"`) {
					b.Fatal("not injected")
				}
			}
			b.ReportMetric(float64(len(body)), "review-bytes")
		})
	}
}
