package simulate

import (
	"math"
	"math/rand/v2"
)

// dice are the one source of randomness of a simulation.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between is uniform in [lo, hi).
func (d dice) between(lo, hi float64) float64 { return lo + (hi-lo)*d.Float64() }

// count is uniform in [lo, hi].
func (d dice) count(lo, hi int) int { return lo + d.IntN(hi-lo+1) }

// scale gives every order of magnitude between lo and hi the same weight.
func (d dice) scale(lo, hi float64) float64 { return lo * math.Exp(d.Float64()*math.Log(hi/lo)) }

// size is scale for whole numbers in [lo, hi].
func (d dice) size(lo, hi int) int { return int(d.scale(float64(lo), float64(hi+1))) }

// tail is a Pareto value from lo, cut at hi.
func (d dice) tail(lo, hi float64) float64 { return min(hi, lo*math.Pow(1-d.Float64(), -1/1.2)) }

// wait is the gap to the next event of a Poisson process.
func (d dice) wait(rate float64) float64 { return d.ExpFloat64() / rate }

// around is x, give or take a share of it.
func (d dice) around(x, share float64) float64 { return x * d.between(1-share, 1+share) }

// rank is an index below n, with the low ones far more likely.
func (d dice) rank(n int) int { return d.size(1, n) - 1 }

func (d dice) port() uint16 { return uint16(d.count(1024, 65535)) }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }
