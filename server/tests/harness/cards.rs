//! Cards, as operators hand them to each other.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::{Pair, TWINSIGND, cli_program, succeeded};

/// Runs `twinsignd` or `twinsign` on the config in `folder`, whichever is there.
pub fn command_in(folder: &Path, args: &[&str]) -> Output {
    let (program, config) = match folder.join("twinsignd.toml") {
        config if config.exists() => (TWINSIGND.into(), config),
        _ => (cli_program(), folder.join("twinsign.toml")),
    };
    Command::new(program).args(args).arg("--config").arg(config).output().unwrap()
}

pub struct Card {
    pub file: String,
    pub fingerprint: String,
}

impl Card {
    pub fn of(folder: &Path) -> Self {
        let (output, file) = (command_in(folder, &["card"]), folder.with_extension("card"));
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        fs::write(&file, succeeded(output)).unwrap();
        let fingerprint = said.split_whitespace().last().unwrap().into();
        Self { file: file.display().to_string(), fingerprint }
    }

    /// Runs `COMMAND CARD --fingerprint F MORE` in `folder`.
    pub fn give(&self, folder: &Path, command: &[&str], more: &[&str]) -> Output {
        command_in(
            folder,
            &[command, &[&self.file, "--fingerprint", &self.fingerprint], more].concat(),
        )
    }
}

/// Has each party pin the other, and gives their cards.
pub fn pair_parties(dir: &Path) -> [Card; 2] {
    let cards = ["p1", "p2"].map(|party| Card::of(&dir.join(party)));
    succeeded(cards[1].give(&dir.join("p1"), &["pair"], &[]));
    succeeded(cards[0].give(&dir.join("p2"), &["pair"], &[]));
    cards
}

pub fn pin_parties(client: &Path, [first, second]: &[Card; 2]) {
    let other = [&*first.file, "--fingerprint", &first.fingerprint];
    succeeded(second.give(client, &["pair"], &other));
}

pub fn new_client(dir: &Path, name: &str) -> PathBuf {
    succeeded(Command::new(cli_program()).args(["init", name]).current_dir(dir).output().unwrap());
    dir.join(name)
}

/// At both parties, on all keys.
pub fn enrol(dir: &Path, client: &Path, operations: &str) {
    let (card, grant) = (Card::of(client), ["--keys", "*", "--operations", operations]);
    for party in ["p1", "p2"] {
        succeeded(card.give(&dir.join(party), &["client", "add"], &grant));
    }
}

impl Pair {
    /// Returns once both running daemons have taken up their files.
    pub async fn reload(&self) {
        succeeded(self.p1.run(&["reload"]).await);
        succeeded(self.p2.run(&["reload"]).await);
    }
}
