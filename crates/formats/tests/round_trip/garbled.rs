//! No reader panics on damaged text, and each refusal names its file and a remedy.

#[path = "../../../../fuzz/readers.rs"]
mod readers;

use crate::for_each_seed;

#[test]
fn damaged_files_are_read_or_refused() {
    for (name, sample, read) in readers::READERS {
        read(sample.as_bytes()).unwrap_or_else(|error| panic!("{name}: {error}"));
        for_each_seed(|random| {
            let mut bytes = sample.repeat(1 + random.below(2)).into_bytes();
            for _ in 0..40 {
                let at = random.below(bytes.len());
                let from = random.below(bytes.len());
                match random.below(4) {
                    0 => bytes[at] = random.below(256) as u8,
                    1 => bytes[at] = bytes[from],
                    2 => _ = bytes.splice(at..at, *b"99999999999999999999"),
                    _ => bytes.swap(at, from),
                }
                if let Err(error) = read(&bytes[..bytes.len() - random.below(2) * at]) {
                    assert!(error.file.is_some() && !error.help.is_empty(), "{name}: {error}");
                }
            }
        });
    }
}
