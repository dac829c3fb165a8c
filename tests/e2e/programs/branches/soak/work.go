// Goroutines that are preempted by signals, with growing stacks and garbage: work SIZE
package main

import (
	"fmt"
	"os"
	"strconv"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (node *tree) digest(seed int) int {
	if node == nil {
		return seed
	}
	return node.left.digest(seed*3+1) ^ node.right.digest(seed+7)*5
}

func main() {
	size, _ := strconv.Atoi(os.Args[1])
	results := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func(total int) {
			for round := 0; round < 4*size; round++ {
				total += grow(17).digest(total)
			}
			results <- total
		}(worker)
	}
	total := 0
	for worker := 0; worker < 8; worker++ {
		total += <-results
	}
	fmt.Println(total)
}
