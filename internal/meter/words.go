package meter

import (
	"encoding/binary"
	"math"
)

// words is a row of little-endian float64s: Lua's own numbers, which the script unpacks with one call.
type words []byte

const wordSize = 8

func (w words) floats(numbers ...float64) words {
	for _, n := range numbers {
		w = binary.LittleEndian.AppendUint64(w, math.Float64bits(n))
	}
	return w
}

func (w words) ints(numbers ...int64) words {
	for _, n := range numbers {
		w = binary.LittleEndian.AppendUint64(w, math.Float64bits(float64(n)))
	}
	return w
}

func (w words) float(i int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(w[i*wordSize:]))
}

func (w words) int(i int) int64 { return int64(w.float(i)) }
