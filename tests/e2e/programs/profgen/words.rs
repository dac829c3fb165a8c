// Iterators and closures, inlined many levels deep. Its work grows with its argument.
#[inline(never)]
fn checksum(text: &str, seed: u32) -> u32 {
    text.split(' ')
        .filter(|word| word.len() > 2)
        .map(|word| word.bytes().fold(seed, |sum, byte| sum.rotate_left(5) ^ u32::from(byte)))
        .fold(0, u32::wrapping_add)
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).map_or(100, |word| word.parse().unwrap());
    let text = "a profile tells the compiler which way each branch goes ".repeat(40);
    println!("{}", (0..rounds * 200).fold(0, |sum, round| sum ^ checksum(&text, round)));
}
