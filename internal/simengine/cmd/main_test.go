package main

import (
	"strings"
	"testing"
)

func TestParseTakesVLLMsCommandLine(t *testing.T) {
	args := "serve org/model --port 8000 --tensor-parallel-size 2 --enforce-eager --max_num_seqs=8 --host 127.0.0.1 --port 8001"
	c, address, err := parse(strings.Fields(args), "from-env")
	if err != nil || address != "127.0.0.1:8001" || c.Model != "org/model" || c.MaxNumSeqs != 8 || c.APIKey != "from-env" {
		t.Errorf("got %+v on %s, %v", c, address, err)
	}
	if c, _, _ := parse(strings.Fields("serve m --api-key flag --served-model-name tiny"), "from-env"); c.APIKey != "flag" || c.Model != "tiny" {
		t.Errorf("got %+v", c)
	}
}
