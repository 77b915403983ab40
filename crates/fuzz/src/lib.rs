//! Feeds a parser seeded mutations of valid inputs, and fails if it panics or runs away. For tests only.
//!
//! `YUKUE_FUZZ_ROUNDS=1000000 cargo test --workspace fuzz` goes on for longer.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

use fastrand::Rng;

const USUAL_ROUNDS: u64 = 2000;
const MAX_BYTES: usize = 64 << 10;
const RUNAWAY: Duration = Duration::from_secs(30);
const ODD_WORDS: &str = "0 -1 1e308 0.5 255 65536 4294967296 9223372036854775807 18446744073709551615 \
    99999999999999999999999 null true [] {} \"\" [ { * ? ${ % %00 %ff \\ \\ud800 \0 \r\n é 行方 \u{1f4a5} \u{feff} & *a &a ! :: ../";

/// `accepts` tells whether the parser took the input. It must take each seed, and refuse some mutations.
pub fn bytes(seeds: &[&[u8]], mut accepts: impl FnMut(&[u8]) -> bool) {
    let rounds = std::env::var("YUKUE_FUZZ_ROUNDS").map_or(USUAL_ROUNDS, |rounds| rounds.parse().expect("a number"));
    let own_words = seeds.iter().flat_map(|seed| seed.split(|byte| !is_in_word(byte))).filter(|word| !word.is_empty());
    let words = [own_words.collect(), Vec::from_iter(ODD_WORDS.split(' ').map(str::as_bytes))];
    for seed in seeds {
        assert!(accepts(seed), "a seed is refused: {}", seed.escape_ascii());
    }
    let (watchdog, inputs) = channel::<Vec<u8>>();
    std::thread::spawn(move || {
        let mut last = Vec::new();
        loop {
            last = match inputs.recv_timeout(RUNAWAY) {
                Ok(input) => input,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    // Past the test's capture, which an abort would lose.
                    let text = format!("it runs away on: {}\n", last.escape_ascii());
                    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
                    std::process::abort();
                }
            }
        }
    });
    let mut accepted = 0;
    for round in 0..rounds {
        let mut random = Rng::with_seed(round);
        let mut input = seeds[random.usize(..seeds.len())].to_vec();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut input, &mut random, seeds, &words));
        let _ = watchdog.send(input.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        accepted += u64::from(outcome.unwrap_or_else(|panic| {
            println!("round {round}: {}", input.escape_ascii());
            resume_unwind(panic)
        }));
    }
    println!("{accepted} of {rounds} mutations were accepted");
    assert!(accepted < rounds, "every mutation is accepted");
}

pub fn text(seeds: &[&str], mut accepts: impl FnMut(&str) -> bool) {
    bytes(&Vec::from_iter(seeds.iter().map(|seed| seed.as_bytes())), |input| accepts(&String::from_utf8_lossy(input)));
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric()
}

/// Most mutations swap a word, since broken syntax stops at a parser's first layer.
fn mutate(input: &mut Vec<u8>, random: &mut Rng, seeds: &[&[u8]], words: &[Vec<&[u8]>; 2]) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.choice([1, 2, 8, 60]).expect("it has some"));
    let words = &words[usize::from(random.bool())];
    let word = random.choice(words).copied().unwrap_or_default();
    let (place, new) = match random.u8(..12) {
        0 => (start..end, input[start..end].iter().map(|byte| byte ^ 1 << random.u8(..8)).collect()),
        1 => (start..end, Vec::new()),
        2 => (start..input.len(), Vec::new()),
        3 => (start..start, word.into()),
        // Depth and length.
        4 => (start..end, input[start..end].repeat(random.choice([2, 40, 3000]).expect("it has some"))),
        5 => {
            let other = seeds[random.usize(..seeds.len())];
            (start..end, other[random.usize(..=other.len())..].iter().copied().take(random.usize(..80)).collect())
        }
        _ => {
            let before = input[..start].iter().rev().take_while(|byte| is_in_word(byte)).count();
            let after = input[start..].iter().take_while(|byte| is_in_word(byte)).count();
            (start - before..start + after, word.into())
        }
    };
    input.splice(place, new);
    input.truncate(MAX_BYTES);
}
