package llmapi

// Usage is what the engine says a request has cost, in tokens.
type Usage struct {
	// Input includes Cached.
	Input, Cached, Output int64
}

// secondsPerMediaItem is how much sound counts as one media item, where the engine reports only
// seconds. It is the window of Whisper and of the encoders derived from it.
const secondsPerMediaItem = 30

// readUsage reads any route's usage object. It reports false if there is no count in it.
func readUsage(raw []byte, tokensPerMediaItem int64) (u Usage, found bool) {
	var total, uncached int64
	c := cursor{data: raw}
	for more := c.enterObject(); more; more = c.next('}') {
		name, value := c.rawKey(), c.value()
		n, isCount := readCount(value)
		switch string(name) {
		case `"prompt_tokens"`, `"input_tokens"`:
			u.Input = n
		case `"completion_tokens"`, `"output_tokens"`:
			u.Output = n
		case `"total_tokens"`:
			total = n
		case `"cache_read_input_tokens"`:
			// Anthropic leaves these two out of input_tokens.
			u.Cached, uncached = n, uncached+n
		case `"cache_creation_input_tokens"`:
			uncached += n
		case `"prompt_tokens_details"`, `"input_tokens_details"`:
			u.Cached = max(u.Cached, readCached(value))
		case `"seconds"`:
			total = max(total, (n*tokensPerMediaItem+secondsPerMediaItem-1)/secondsPerMediaItem)
		default:
			continue
		}
		found = found || isCount
	}
	if total == 0 {
		u.Input += uncached
	}
	// Rerank gives only a total, and some servers count reasoning only there.
	if rest := total - u.Input - u.Output; rest > 0 && u.Input == 0 {
		u.Input = rest
	} else if rest > 0 {
		u.Output += rest
	}
	u.Cached = min(u.Cached, u.Input)
	return u, found && c.fault == noFault
}

func readCached(details []byte) (cached int64) {
	c := cursor{data: details}
	for more := c.enterObject(); more; more = c.next('}') {
		if name, value := c.key(), c.value(); string(name) == "cached_tokens" {
			cached, _ = readCount(value)
		}
	}
	return cached
}

// readCount reads a number that is not negative, without its fraction.
func readCount(raw []byte) (int64, bool) {
	for i, b := range raw {
		if b == '.' {
			raw = raw[:i]
			break
		}
	}
	n, ok := plainDigits(raw)
	return min(n, maxInteger), ok
}

// tally adds up a stream's running counts. Each is cumulative for one choice, and repeats the
// count of that choice's prompt, which is to be charged once.
type tally struct {
	// output is indexed by choice, and input by prompt.
	output, input                 []int32
	prompts, choices, promptsSeen int64
	space                         [2]int32
}

// add folds one chunk's count into the request's.
func (t *tally) add(sum *Usage, choice int64, u Usage) {
	sequences := t.prompts * t.choices
	if choice >= sequences {
		return
	}
	if t.output == nil {
		all := t.space[:]
		if sequences > 1 {
			all = make([]int32, sequences+t.prompts)
		}
		t.output, t.input = all[:sequences], all[sequences:]
	}
	input := &t.input[choice/t.choices]
	if *input == 0 && u.Input > 0 {
		t.promptsSeen++
	}
	sum.Input += raise(input, u.Input)
	sum.Output += raise(&t.output[choice], u.Output)
	sum.Cached = min(max(sum.Cached, u.Cached), sum.Input)
}

// raise lifts a count to n, and returns by how much.
func raise(count *int32, n int64) int64 {
	gain := max(min(n, maxInteger)-int64(*count), 0)
	*count += int32(gain)
	return gain
}
