package v1alpha1

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// BrakeLevel is how hard the emergency brake is pulled. Harder levels are greater.
type BrakeLevel int

const (
	// BrakeOff stops nothing.
	BrakeOff BrakeLevel = iota
	// BrakeOn refuses new requests and lets running ones finish.
	BrakeOn
	// BrakeAbort also cuts running requests.
	BrakeAbort
)

var brakeLevelNames = []string{BrakeOff: "off", BrakeOn: "on", BrakeAbort: "abort"}

func (l BrakeLevel) String() string { return brakeLevelNames[l] }

// Brake is the meaning of BrakeAnnotation.
// +kubebuilder:object:generate=false
type Brake struct {
	// All applies to the whole annotated object.
	All BrakeLevel
	// Keys applies to single keys of a tenant, by name.
	Keys map[string]BrakeLevel
}

// ParseBrake reads a comma-separated list in which "on" or "abort" stops the
// whole object, and "KEY=on" or "KEY=abort" stops one key of a tenant.
//
// Whoever mistypes the brake in an emergency still meant to stop something, so
// with an error comes a Brake that stops the whole object.
func ParseBrake(value string) (Brake, error) {
	var brake Brake
	var err error
	if strings.TrimSpace(value) == "" {
		return brake, nil
	}
	for entry := range strings.SplitSeq(value, ",") {
		key, word, forKey := strings.Cut(strings.TrimSpace(entry), "=")
		if !forKey {
			word = key
		}
		level := BrakeLevel(slices.Index(brakeLevelNames, word))
		switch {
		case level < BrakeOff || key == "":
			err = fmt.Errorf("annotation %s has the entry %.80q; write on, abort, KEY=on or KEY=abort", BrakeAnnotation, entry)
			brake.All = max(brake.All, BrakeOn)
		case forKey:
			brake.SetKey(key, max(brake.Keys[key], level))
		default:
			brake.All = max(brake.All, level)
		}
	}
	return brake, err
}

// SetKey pulls or releases the brake on one key.
func (b *Brake) SetKey(name string, level BrakeLevel) {
	if level == BrakeOff {
		delete(b.Keys, name)
		return
	}
	if b.Keys == nil {
		b.Keys = map[string]BrakeLevel{}
	}
	b.Keys[name] = level
}

// String returns the annotation's value, which is empty when nothing is stopped.
func (b Brake) String() string {
	var entries []string
	if b.All != BrakeOff {
		entries = append(entries, b.All.String())
	}
	for _, name := range slices.Sorted(maps.Keys(b.Keys)) {
		entries = append(entries, name+"="+b.Keys[name].String())
	}
	return strings.Join(entries, ",")
}
