// An interface call that nearly always reaches one method, through a wrapper, and below it a leaf
// without a frame that is too large to inline without a profile. It imports nothing, so that only
// the runtime has to be compiled with it.
package main

type Shape interface{ Area(x int) int }
type Square struct{}
type Circle struct{}

func (Square) Area(x int) int { return mix(x) * x }
func (Circle) Area(x int) int { return 3 * x * x }

func mix(x int) int {
	for i := 0; i < 3; i++ {
		x = x*31 + i
		if x%7 == 0 {
			x ^= x>>3 + 11*i
		}
		if x%11 == 0 {
			x ^= x<<2 - 13*i
		}
		if x%13 == 0 {
			x ^= x>>5 + 17*i
		}
		if x%17 == 0 {
			x ^= x>>7 + 19*i
		}
		if x%19 == 0 {
			x ^= x>>9 + 23*i
		}
	}
	return x
}

//go:noinline
func total(shapes []Shape, n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += shapes[i&31].Area(i)
	}
	return
}

func main() {
	shapes := []Shape{Circle{}}
	for i := 0; i < 31; i++ {
		shapes = append(shapes, Square{})
	}
	println(total(shapes, 8000000))
}
