//! Writes each target's starting corpus where `cargo fuzz` looks for it.

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    for (target, _, seeds) in twinsign_fuzz::TARGETS {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        for (index, seed) in seeds().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}
