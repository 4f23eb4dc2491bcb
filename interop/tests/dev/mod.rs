//! `twinsignd dev` and the CLI, from PATH.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

pub struct Dev {
    process: Child,
    pub details: Value,
}

impl Dev {
    pub fn start() -> Self {
        let command = Command::new("twinsignd").arg("dev").stdout(Stdio::piped()).spawn();
        let mut process = command.expect("put twinsignd on PATH");
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, details: serde_json::from_str(&line).unwrap() }
    }

    pub fn cli(&self, args: &[&str], stdin: &[u8]) -> Value {
        let mut command = Command::new("twinsign");
        command.args(["--json", "--config", self.details["config"].as_str().unwrap()]).args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
    }
}

impl Drop for Dev {
    /// With SIGTERM, so that it removes its files.
    fn drop(&mut self) {
        let terminate = format!("kill {}", self.process.id());
        Command::new("sh").args(["-c", &terminate]).status().unwrap();
        self.process.wait().unwrap();
    }
}
