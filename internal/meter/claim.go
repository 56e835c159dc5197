package meter

type claim struct{}
