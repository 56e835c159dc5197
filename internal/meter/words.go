package meter

import (
	"encoding/binary"
	"math"
)

// words is a row of little-endian float64s, which are Lua's own numbers. The script stores and answers in them.
type words []byte

const wordSize = 8

func (w words) float(i int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(w[i*wordSize:]))
}

func (w words) int(i int) int64 { return int64(w.float(i)) }

// message is a row of MessagePack values, which the script is sent. It is a quarter of the size of words,
// and Redis spends time on every byte that Lua sees.
type message []byte

func (m message) ints(numbers ...int64) message {
	for _, n := range numbers {
		switch {
		case -32 <= n && n <= math.MaxInt8:
			m = append(m, byte(n))
		case n == int64(int16(n)):
			m = binary.BigEndian.AppendUint16(append(m, 0xd1), uint16(n))
		case n == int64(int32(n)):
			m = binary.BigEndian.AppendUint32(append(m, 0xd2), uint32(n))
		default:
			m = binary.BigEndian.AppendUint64(append(m, 0xd3), uint64(n))
		}
	}
	return m
}

func (m message) float(n float64) message {
	if float64(float32(n)) == n {
		return binary.BigEndian.AppendUint32(append(m, 0xca), math.Float32bits(float32(n)))
	}
	return binary.BigEndian.AppendUint64(append(m, 0xcb), math.Float64bits(n))
}

// text appends what write appends, as one string.
func (m message) text(write func([]byte) []byte) message {
	m = append(m, 0xdb, 0, 0, 0, 0)
	start := len(m)
	m = write(m)
	binary.BigEndian.PutUint32(m[start-4:], uint32(len(m)-start))
	return m
}
