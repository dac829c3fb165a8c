//! Formats a road map as text, parses it again, and finds shortest routes in it.
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Write;

const TOWNS: u64 = 5000;
type Roads<'a> = HashMap<&'a str, Vec<(&'a str, u64)>>;

fn describe() -> String {
    let (mut text, mut state) = (String::new(), 1u64);
    for road in 0..5 * TOWNS {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        let (to, length) = ((state >> 33) % TOWNS, state >> 56);
        writeln!(text, "town{} town{to} {length}", road % TOWNS).unwrap();
    }
    text
}

fn parse(text: &str) -> Roads<'_> {
    let mut roads = Roads::new();
    for line in text.lines() {
        let words: Vec<&str> = line.split(' ').collect();
        let road = (words[1], words[2].parse().unwrap());
        roads.entry(words[0]).or_default().push(road);
    }
    roads
}

fn total_distance(roads: &Roads, start: &str) -> u64 {
    let mut reached = BTreeMap::new();
    let mut queue = BinaryHeap::from([Reverse((0, start))]);
    while let Some(Reverse((distance, town))) = queue.pop() {
        if !reached.contains_key(town) {
            reached.insert(town, distance);
            let onward = roads[town].iter();
            queue.extend(onward.map(|&(to, length)| Reverse((distance + length, to))));
        }
    }
    reached.values().sum()
}

fn main() {
    for _ in 0..std::env::args().nth(1).unwrap().parse().unwrap() {
        let text = describe();
        println!("{}", total_distance(&parse(&text), "town0"));
    }
}
