package llmapi

import "slices"

const (
	hidesPrompt = "makes a prompt whose size cannot be known in advance"
	hidesWork   = "does work that the engine's usage leaves out"
)

// guards are the fields that are refused unless the pool allows them.
var guards = [...]struct {
	field  field
	reason string
}{
	{chatTemplateField, hidesPrompt},
	{promptEmbedsField, hidesPrompt},
	{kvTransferField, hidesPrompt},
	{previousResponseField, hidesPrompt},
	{conversationField, hidesPrompt},
	{processorArgumentsField, hidesPrompt},
	{mediaArgumentsField, hidesPrompt},
	{backgroundField, "keeps generating after the reply"},
	{beamSearchField, hidesWork},
	{priorityField, "jumps the queue"},
}

func (o *Options) allows(f field) bool { return slices.Contains(o.AllowedFields, f.String()) }

func notAllowed(f field, subject, reason string) *Error {
	return badRequest("field_not_allowed", f.String(),
		"%s %s, so it is refused. An administrator can add %q to the ModelPool's allowedFields.", subject, reason, f)
}

func (r *Request) checkGuards(options *Options) *Error {
	for _, guard := range &guards {
		if r.has(guard.field) && isSet(r.raw(guard.field)) && !options.allows(guard.field) {
			return notAllowed(guard.field, guard.field.String(), guard.reason)
		}
	}
	if r.has(templateArgumentsField) && !options.allows(chatTemplateField) && replacesTemplate(r.raw(templateArgumentsField)) {
		return notAllowed(chatTemplateField, "A template or tokenizer setting in chat_template_kwargs", hidesPrompt)
	}
	if r.route.shape != responseShape {
		return nil
	}
	if isSet(r.raw(promptField)) && !options.allows(promptField) {
		return notAllowed(promptField, "A stored prompt", hidesPrompt)
	}
	if r.has(toolsField) && !options.allows(toolsField) && hasBuiltInTool(r.raw(toolsField)) {
		return notAllowed(toolsField, "A tool that the server runs", "starts generations that ignore max_output_tokens")
	}
	return nil
}

// replacesTemplate looks for the arguments that go to the tokenizer itself, not to its template.
// Padding can make a prompt of any length.
func replacesTemplate(arguments []byte) bool {
	c := cursor{data: arguments}
	for more := c.enterObject(); more; more = c.next('}') {
		name, value := c.key(), c.value()
		switch string(name) {
		case "chat_template", "tokenize", "padding", "tokenizer_kwargs":
			if isSet(value) {
				return true
			}
		}
	}
	return false
}

func hasBuiltInTool(tools []byte) bool {
	c := cursor{data: tools}
	for more := c.enterArray(); more; more = c.next(']') {
		for more := c.enterObject(); more; more = c.next('}') {
			if name, value := c.key(), c.value(); string(name) == "type" && !runsOnClient(unquote(value)) {
				return true
			}
		}
	}
	return false
}

func runsOnClient(toolType []byte) bool {
	switch string(toolType) {
	case "function", "custom", "namespace", "local_shell", "apply_patch", "computer_use_preview":
		return true
	}
	return false
}
