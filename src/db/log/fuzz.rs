//! Feeds a decoder damaged input, on which it may fail but not panic. `ROWCALL_FUZZ_ROUNDS` asks for a longer run.

pub fn damage(samples: &[&[u8]], decode: impl Fn(&[u8])) {
    let rounds = std::env::var("ROWCALL_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        let mut input = samples[random.usize(..samples.len())].to_vec();
        for _ in 0..random.u8(1..6) {
            let place = random.usize(..=input.len());
            let byte = [0, 1, 0x7F, 0x80, 0xFE, 0xFF, random.u8(..20), random.u8(..)][random.usize(..8)];
            match random.u8(..8) {
                0 => input.truncate(place),
                1 | 2 => input.insert(place, byte),
                3 if place < input.len() => drop(input.remove(place)),
                _ => input.iter_mut().skip(place).take(random.usize(1..3)).for_each(|own| *own = byte),
            }
        }
        let decoded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| decode(&input)));
        assert!(decoded.is_ok(), "on {}", hex::encode(&input));
    }
}
