package simengine

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
)

// pool runs prompts through the model without generating, then answers.
func (c *call) pool(prompts []prompt, answer func(usage)) {
	c.fit(prompts, 0)
	j := &job{}
	for _, p := range prompts {
		j.sequences = append(j.sequences, &sequence{job: j, prompt: p})
	}
	c.execute(j, dialect{whole: answer})
}

// poolList answers with a list that has an entry for each prompt.
func (c *call) poolList(idPrefix string, prompts []prompt, entry string) {
	c.pool(prompts, func(u usage) {
		data := joined(len(prompts), func(i int) string { return fmt.Sprintf(`{"index":%d,%s}`, i, entry) })
		c.reply(`{%s,"data":[%s],"usage":%s}`, c.head(idPrefix, "list"), data, u.openAI(true))
	})
}

func (c *call) inputs() []prompt {
	if messages := c.fields["messages"]; messages != nil {
		return []prompt{c.conversation(nil, nil, messages)}
	}
	return c.prompts(c.first("input"))
}

// vector is every input's embedding, in the size and encoding asked for.
func (c *call) vector() string {
	dimensions, present := c.integer("dimensions")
	if !present {
		dimensions = 8
	} else if dimensions < 1 || dimensions > 16384 {
		c.reject("dimensions must be between 1 and 16384")
		return ""
	}
	vector := slices.Repeat([]float32{0.21284831}, dimensions)
	if c.fields["encoding_format"] != "base64" {
		return quote(vector)
	}
	packed, _ := binary.Append(nil, binary.LittleEndian, vector) // float32 has a fixed size
	return quote(base64.StdEncoding.EncodeToString(packed))
}

func (e *Engine) embeddings(c *call) {
	c.poolList("embd", c.inputs(), `"object":"embedding","embedding":`+c.vector())
}

func (e *Engine) pooling(c *call) {
	c.poolList("pool", c.inputs(), `"object":"pooling","data":`+c.vector())
}

func (e *Engine) classify(c *call) {
	c.poolList("classify", c.inputs(), `"label":"LABEL_0","probs":[0.75,0.25],"num_classes":2`)
}

// pairs joins one query with every document, or each query with its own.
func (c *call) pairs(queries, documents []prompt) []prompt {
	if len(queries) != 1 && len(queries) != len(documents) {
		c.reject("Input lengths must be either 1:1, 1:N or N:N")
		return nil
	}
	for i := range documents {
		documents[i].tokens = slices.Concat(queries[i%len(queries)].tokens, documents[i].tokens)
	}
	return documents
}

func (e *Engine) score(c *call) {
	queries, documents := c.prompts(c.first("text_1", "queries", "data_1")), c.prompts(c.first("text_2", "documents", "items", "data_2"))
	c.poolList("score", c.pairs(queries, documents), `"object":"score","score":0.5`)
}

func (e *Engine) rerank(c *call) {
	pairs := c.pairs(c.prompts(c.first("query")), c.prompts(c.first("documents")))
	top, _ := c.integer("top_n")
	if top <= 0 || top > len(pairs) {
		top = len(pairs)
	}
	c.pool(pairs, func(u usage) {
		results := joined(top, func(i int) string {
			return fmt.Sprintf(`{"index":%d,"document":{"text":%s,"multi_modal":null},"relevance_score":%g}`, i, quote(pairs[i].text), 1/float64(i+2))
		})
		c.reply(`{"id":"rerank-%s","model":%s,"usage":{"total_tokens":%d},"results":[%s]}`, c.id, e.model, u.prompt, results)
	})
}
