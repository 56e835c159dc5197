package compiler

import "time"

// The API's comments state these values too.
const (
	defaultSafetyPercent      = 75
	defaultBurstPercent       = 125
	defaultBorrowBelowPercent = 25
	defaultMaxWait            = 10 * time.Second
	defaultMaxQueueLength     = 1024
	defaultCachedInputPercent = 100
	defaultTokensPerMediaItem = 2048
	defaultMaxBodyBytes       = 32 << 20
	defaultWeight             = 1
	defaultIdleTimeout        = time.Hour
)
