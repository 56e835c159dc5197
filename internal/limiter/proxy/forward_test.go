package proxy

import "testing"

func TestAddToGauge(t *testing.T) {
	const others = "# TYPE vllm:num_requests_waiting gauge\nvllm:num_requests_waiting_by_reason{reason=\"capacity\"} 1.0\n"
	for page, want := range map[string]string{
		"": "",
		"vllm:num_requests_waiting{model_name=\"a 2} b\"} 2.0\nvllm:num_requests_waiting{engine=\"1\"} 3.0\n": "" +
			"vllm:num_requests_waiting{model_name=\"a 2} b\"} 7.0\nvllm:num_requests_waiting{engine=\"1\"} 3.0\n",
		"vllm:num_requests_waiting 1 1700000000": "vllm:num_requests_waiting 6.0 1700000000",
	} {
		if got := string(addToGauge([]byte(others+page), 5)); got != others+want {
			t.Errorf("got\n%s\nwant\n%s", got, others+want)
		}
	}
}
