package llmapi

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// field is a top-level member of a request that bears on its cost.
type field uint8

const (
	otherField field = iota

	// Fields that we read, and send on in our own encoding.
	maxTokensField
	maxCompletionTokensField
	maxOutputTokensField
	minTokensField
	choicesField
	streamField
	streamOptionsField
	streamIntervalField

	// Fields that make up the prompt.
	messagesField
	inputField
	promptField
	suffixField
	systemField
	instructionsField
	previousMessagesField
	toolsField
	documentsField
	templateArgumentsField
	responseFormatField
	dataField
	queryField
	queriesField
	text1Field
	data1Field
	itemsField
	text2Field
	data2Field
	instructionField

	// Fields that only need to be read.
	modelField
	userField
	metadataField
	echoField
	truncateField
	reasoningEffortField
	generationPromptField
	continueMessageField
	specialTokensField

	// Fields that hide cost or jump the queue.
	chatTemplateField
	promptEmbedsField
	kvTransferField
	backgroundField
	previousResponseField
	conversationField
	beamSearchField
	bestOfField
	priorityField
	processorArgumentsField
	mediaArgumentsField

	fieldCount
)

var fieldNames = [fieldCount]string{
	maxTokensField:           "max_tokens",
	maxCompletionTokensField: "max_completion_tokens",
	maxOutputTokensField:     "max_output_tokens",
	minTokensField:           "min_tokens",
	choicesField:             "n",
	streamField:              "stream",
	streamOptionsField:       "stream_options",
	streamIntervalField:      "stream_interval",
	messagesField:            "messages",
	inputField:               "input",
	promptField:              "prompt",
	suffixField:              "suffix",
	systemField:              "system",
	instructionsField:        "instructions",
	previousMessagesField:    "previous_input_messages",
	toolsField:               "tools",
	documentsField:           "documents",
	templateArgumentsField:   "chat_template_kwargs",
	responseFormatField:      "response_format",
	dataField:                "data",
	queryField:               "query",
	queriesField:             "queries",
	text1Field:               "text_1",
	data1Field:               "data_1",
	itemsField:               "items",
	text2Field:               "text_2",
	data2Field:               "data_2",
	instructionField:         "instruction",
	modelField:               "model",
	userField:                "user",
	metadataField:            "metadata",
	echoField:                "echo",
	truncateField:            "truncate_prompt_tokens",
	reasoningEffortField:     "reasoning_effort",
	generationPromptField:    "add_generation_prompt",
	continueMessageField:     "continue_final_message",
	specialTokensField:       "add_special_tokens",
	chatTemplateField:        "chat_template",
	promptEmbedsField:        "prompt_embeds",
	kvTransferField:          "kv_transfer_params",
	backgroundField:          "background",
	previousResponseField:    "previous_response_id",
	conversationField:        "conversation",
	beamSearchField:          "use_beam_search",
	bestOfField:              "best_of",
	priorityField:            "priority",
	processorArgumentsField:  "mm_processor_kwargs",
	mediaArgumentsField:      "media_io_kwargs",
}

func (f field) String() string { return fieldNames[f] }

// fieldsByLength narrows a name to a few candidates more cheaply than a map does.
var fieldsByLength = func() (table [32][]field) {
	for f := otherField + 1; f < fieldCount; f++ {
		table[len(f.String())] = append(table[len(f.String())], f)
	}
	return table
}()

func fieldNamed(name []byte) field {
	if len(name) < len(fieldsByLength) {
		for _, f := range fieldsByLength[len(name)] {
			if fieldNames[f][0] == name[0] && fieldNames[f] == string(name) {
				return f
			}
		}
	}
	return otherField
}

// isLookalike reports whether an unknown name is a field's but for case. vLLM ignores MAX_TOKENS,
// but a server written in Go obeys it.
func isLookalike(name []byte) bool {
	if !slices.ContainsFunc(name, func(b byte) bool { return b-'A' <= 'Z'-'A' || b >= utf8.RuneSelf }) {
		return false
	}
	return slices.ContainsFunc(fieldNames[1:], func(known string) bool { return equalFold(name, known) })
}

func equalFold(name []byte, word string) bool { return bytes.EqualFold(name, []byte(word)) }
