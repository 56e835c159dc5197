package load

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxTokens is the largest prompt or answer that a Size may have.
	MaxTokens = 2_000_000
	// maxTraceRows is how much of a trace is read. A run uses a small sample of it anyway.
	maxTraceRows = 1_000_000
)

// Size is a request's lengths, in tokens.
type Size struct{ Prompt, Output int }

// Mean returns the mean lengths.
func Mean(sizes []Size) (prompt, output float64) {
	for _, s := range sizes {
		prompt += float64(s.Prompt)
		output += float64(s.Output)
	}
	return prompt / float64(len(sizes)), output / float64(len(sizes))
}

// ReadTrace reads lengths from CSV with a header. Other columns are ignored, and a length of 0 counts as 1.
func ReadTrace(r io.Reader) ([]Size, error) {
	rows := csv.NewReader(r)
	rows.ReuseRecord = true
	header, err := rows.Read()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the trace is empty")
	} else if err != nil {
		return nil, err
	}
	promptColumn, promptErr := column(header, "ContextTokens", "prompt_tokens", "input_tokens")
	outputColumn, outputErr := column(header, "GeneratedTokens", "completion_tokens", "output_tokens")
	if err := errors.Join(promptErr, outputErr); err != nil {
		return nil, err
	}
	var sizes []Size
	for len(sizes) < maxTraceRows {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		prompt, promptErr := length(row[promptColumn])
		output, outputErr := length(row[outputColumn])
		if err := errors.Join(promptErr, outputErr); err != nil {
			line, _ := rows.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		sizes = append(sizes, Size{prompt, output})
	}
	if len(sizes) == 0 {
		return nil, errors.New("the trace has a header but no requests")
	}
	return sizes, nil
}

func column(header []string, names ...string) (int, error) {
	for i, title := range header {
		title = strings.Trim(title, " \ufeff")
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, title) }) {
			return i, nil
		}
	}
	return 0, fmt.Errorf("the header needs one of the columns %s", strings.Join(names, ", "))
}

func length(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 0 || n > MaxTokens {
		return 0, fmt.Errorf("%.40q is not a number of tokens from 0 to %d", text, MaxTokens)
	}
	return max(n, 1), nil
}
