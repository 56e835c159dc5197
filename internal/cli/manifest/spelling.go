package manifest

import "strings"

// maxTypos is how many edits apart two words may be for one to count as a misspelling of the other.
const maxTypos = 3

// suggest continues an error message with the word that was probably meant, or else with all that are allowed.
func suggest(word string, allowed []string) string {
	if name, ok := closest(word, allowed); ok {
		return "; did you mean " + name + "?"
	}
	return "; use one of " + strings.Join(allowed, ", ")
}

// closest returns the candidate that word most likely misspells.
func closest(word string, candidates []string) (string, bool) {
	best, bestDistance := "", min(maxTypos, len(word)/3)+1
	for _, candidate := range candidates {
		if distance := editDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best, best != ""
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
