package compare

import "testing"

func TestKnownHarmSurprisesWhenItGrowsOrGoes(t *testing.T) {
	known := harm{most: bounds{KindFailures: 50}}
	for name, c := range map[string]struct {
		known harm
		worse []Finding
		want  int
	}{
		"no harm":          {harm{}, nil, 0},
		"unknown harm":     {harm{}, []Finding{{Kind: KindFailures, Size: 21}}, 1},
		"within its bound": {known, []Finding{{Kind: KindFailures, Size: 50}}, 0},
		"past its bound":   {known, []Finding{{Kind: KindFailures, Size: 51}}, 1},
		"of another kind":  {known, []Finding{{Kind: KindFailures, Size: 30}, {Kind: KindBroken}}, 1},
		"cured":            {known, nil, 1},
	} {
		if got := surprises(c.known, Verdict{Worse: c.worse}); len(got) != c.want {
			t.Errorf("%s: got %q, want %d", name, got, c.want)
		}
	}
}

func TestKnownHarmNamesWorkloads(t *testing.T) {
	for name := range knownHarm {
		if _, err := Find(name); err != nil {
			t.Error(err)
		}
	}
}
