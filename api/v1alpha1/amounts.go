package v1alpha1

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Count is a whole number, written as 40000, 40k, 2.5M or 1G.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:Format=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Pattern=`^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$`
type Count int64

// UnmarshalJSON accepts a number, or a string with an optional suffix.
func (c *Count) UnmarshalJSON(data []byte) error { return unmarshalScaled(data, (*int64)(c)) }

// ByteSize is a size of up to 1Gi, written as 65536, 512Ki or 32Mi.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:Format=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,8}$|^[1-9][0-9]{0,5}(k|Ki)$|^[1-9][0-9]{0,2}Mi?$|^1Gi?$`
type ByteSize int64

// UnmarshalJSON accepts a number, or a string with an optional suffix.
func (s *ByteSize) UnmarshalJSON(data []byte) error { return unmarshalScaled(data, (*int64)(s)) }

// USD is an amount of US dollars, exact to nine decimal places.
//
// +kubebuilder:validation:Minimum=0
// +kubebuilder:validation:Maximum=1000000
type USD float64

var suffixScales = map[string]float64{
	"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30,
}

// maxScaled keeps amounts where float64, and so Redis's Lua, is exact.
const maxScaled = 1 << 53

func unmarshalScaled(data []byte, into *int64) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	digits := strings.TrimRight(text, "kKMGi")
	scale, known := suffixScales[text[len(digits):]]
	number, err := strconv.ParseFloat(digits, 64)
	value := math.Round(number * scale)
	inRange := number >= 0 && value <= maxScaled
	if err != nil || !known || !inRange || (scale == 1 && value != number) {
		return fmt.Errorf("%.40q is not a whole amount such as 40000, 40k, 2.5M or 32Mi", text)
	}
	*into = int64(value)
	return nil
}
