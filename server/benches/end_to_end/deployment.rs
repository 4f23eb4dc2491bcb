use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::Result;
use tempfile::TempDir;

use crate::{TWINSIGND, run};

pub struct Deployment {
    pub daemons: Vec<Child>,
    pub config: PathBuf,
    _folders: [TempDir; 2],
}

impl Deployment {
    pub fn start(parties: usize) -> Result<Self> {
        Self::start_with(parties, "", &[])
    }

    /// With a pool that runs dry at once, so that a short turn shows the sustained rate.
    pub fn for_turns(parties: usize, appendix: &str) -> Result<Self> {
        Self::start_with(parties, appendix, &[("TWINSIGND_POOL_MAX", "512")])
    }

    /// `appendix` goes at the end of each daemon's config.
    fn start_with(parties: usize, appendix: &str, env: &[(&str, &str)]) -> Result<Self> {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(18_000);
        // On the real disk, so that commits cost what they do in production.
        let (dir, witnesses) =
            (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, tempfile::tempdir_in("/dev/shm")?);
        let (port, mut init) =
            (NEXT_PORT.fetch_add(20, Ordering::Relaxed), Command::new(TWINSIGND));
        init.args(["init", "--base-port", &port.to_string(), "--parties", &parties.to_string()]);
        run(init.arg("--local").arg(dir.path()))?;
        let start = |number| {
            let config = dir.path().join(format!("p{number}/twinsignd.toml"));
            let text = fs::read_to_string(&config)?;
            fs::write(
                &config,
                text.replace("/dev/shm", &witnesses.path().to_string_lossy()) + appendix,
            )?;
            Command::new(TWINSIGND)
                .args(["serve", "--config"])
                .arg(config)
                .envs(env.iter().copied())
                .stderr(Stdio::null())
                .spawn()
        };
        let daemons = (1..=parties).map(start).collect::<Result<_, _>>()?;
        Ok(Self {
            daemons,
            config: dir.path().join("client/twinsign.toml"),
            _folders: [dir, witnesses],
        })
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            daemon.kill().and_then(|()| daemon.wait()).ok();
        }
    }
}
