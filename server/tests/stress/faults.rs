//! Random faults under load. `TWINSIGN_FAULTS` and `TWINSIGN_SEED` choose a longer or another run.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use twinsign_client::{KeyKind, KeySpec, new_request_id};

use crate::cable::{self, Cable};
use crate::disk::Disk;
use crate::harness::*;
use crate::load::{self, Shared};

const RECOVERY_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Reboot,
    Cut,
    Stall,
    FullDisk,
    RestoreDirectory,
    RestoreDbFile,
}

struct Rig {
    /// First, so that they are unmounted before their folders are removed.
    disks: Option<[Disk; 2]>,
    pair: Pair,
    cable: watch::Sender<Cable>,
    /// For each party: whole directories as of a crash, and database files as of a clean stop.
    directories: [Vec<Backup>; 2],
    db_files: [Vec<Vec<u8>>; 2],
    ledger: Shared,
    rng: StdRng,
}

impl Rig {
    /// Returns when the fault has ended. How long it lasts is an input.
    async fn inflict(&mut self, fault: Fault, victims: &[usize]) {
        let length = Duration::from_millis(self.rng.random_range(0..200));
        match fault {
            Fault::Cut | Fault::Stall => {
                self.cable.send_replace(if fault == Fault::Cut {
                    Cable::Cut
                } else {
                    Cable::Stalled
                });
                // Now and then, past the heartbeat's timeout and the longest pause between dials.
                sleep(if self.rng.random_ratio(1, 10) { Duration::from_secs(6) } else { length })
                    .await;
                self.cable.send_replace(Cable::Whole);
            }
            Fault::FullDisk => {
                let _fillers: Vec<_> = victims
                    .iter()
                    .map(|&victim| self.disks.as_ref().unwrap()[victim].fill())
                    .collect();
                let (failures, start) = (self.ledger.lock().failures, Instant::now());
                // After a rollback the files may have room inside them for a long while.
                until("it bites", async || {
                    self.ledger.lock().failures > failures || start.elapsed().as_secs() > 2
                })
                .await;
                sleep(length).await;
            }
            Fault::Kill | Fault::Reboot | Fault::RestoreDirectory | Fault::RestoreDbFile => {
                victims.iter().for_each(|&victim| self.pair.party(victim).kill());
                for &victim in victims {
                    let (daemon, rng) = (self.pair.party(victim), &mut self.rng);
                    match fault {
                        Fault::Kill => keep(&mut self.directories[victim], daemon.copy_data()),
                        Fault::Reboot => daemon.lose_witness(),
                        Fault::RestoreDirectory => {
                            daemon.restore_data(self.directories[victim].choose(rng).unwrap())
                        }
                        _ => {
                            fs::write(daemon.database(), self.db_files[victim].choose(rng).unwrap())
                                .unwrap()
                        }
                    }
                }
                sleep(length).await;
                victims.iter().for_each(|&victim| self.pair.party(victim).spawn());
            }
        }
    }

    async fn back_up(&mut self, party: usize) {
        let daemon = self.pair.party(party);
        assert!(daemon.stop().await.success());
        keep(&mut self.db_files[party], fs::read(daemon.database()).unwrap());
        keep(&mut self.directories[party], daemon.copy_data());
        daemon.start().await;
    }

    fn rollbacks_seen(&self) -> [usize; 2] {
        [&self.pair.p1, &self.pair.p2].map(|daemon| daemon.log().matches("rolled back").count())
    }

    /// How long it took until requests that began after now had succeeded with both keys.
    async fn recovery(&self) -> Duration {
        let start = Instant::now();
        until("signing resumes", async || {
            let ledger = self.ledger.lock();
            assert_eq!(ledger.violations, [""; 0]);
            ledger.last_success.iter().all(|began| *began > Some(start))
        })
        .await;
        start.elapsed()
    }
}

fn keep<T>(backups: &mut Vec<T>, backup: T) {
    // The first stays, so that some restores go a long way back.
    if backups.len() == 4 {
        backups.remove(1);
    }
    backups.push(backup);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_fault_repeats_a_presignature_loses_a_result_or_needs_an_operator() {
    let _alone = crate::ALONE.lock().await;
    let pair = Pair::init();
    let disks = Disk::mount(&pair.p1).zip(Disk::mount(&pair.p2)).map(<[Disk; 2]>::from);
    let tap = Arc::new(Tap::insert(&pair.p1, &pair.p2).await);
    let cable = cable::insert(&pair.p1).await;
    let pair = pair.started().await;
    let keys = [
        pair.create("hashes", KeyKind::Hashes).await,
        pair.create("messages", KeyKind::Messages).await,
    ];
    let (ledger, rng) = (Shared::default(), StdRng::seed_from_u64(setting("TWINSIGN_SEED", 1)));
    let mut rig = Rig {
        pair,
        cable,
        disks,
        directories: Default::default(),
        db_files: Default::default(),
        ledger,
        rng,
    };
    rig.back_up(0).await;
    rig.back_up(1).await;

    load::watch(&tap, rig.ledger.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(load::keep_replaying(tap.clone(), rig.ledger.clone()));
    for key in [0, 0, 1, 1] {
        tasks.spawn(load::keep_signing(
            rig.pair.impatient_client(),
            key,
            keys[key].clone(),
            rig.ledger.clone(),
        ));
    }

    use Fault::*;
    let mut kinds = vec![Kill, Kill, Reboot, Cut, Stall, RestoreDirectory, RestoreDbFile];
    match rig.disks {
        Some(_) => kinds.push(FullDisk),
        None => eprintln!("no right to mount, so no disk will be filled"),
    }
    let mut faults: Vec<_> =
        kinds.into_iter().cycle().take(setting("TWINSIGN_FAULTS", 24) as usize).collect();
    faults.shuffle(&mut rig.rng);

    let (client, mut recoveries) = (rig.pair.client(), BTreeMap::<_, Vec<_>>::new());
    for (round, fault) in faults.into_iter().enumerate() {
        if round % 10 == 5 {
            rig.back_up(round / 10 % 2).await;
        }
        rig.recovery().await;
        let rollback = matches!(fault, RestoreDirectory | RestoreDbFile);
        let victims = *[&[0][..], &[1], &[0, 1]].choose(&mut rig.rng).unwrap();
        let rollbacks_seen = rig.rollbacks_seen();
        let creator = rig.pair.impatient_client();
        let new_key = (round % 4 == 0 && !rollback).then(|| {
            tokio::spawn(async move {
                creator
                    .create_key(
                        &name(&format!("key-{round}")),
                        KeySpec::default(),
                        new_request_id(),
                    )
                    .await
            })
        });
        sleep(Duration::from_millis(rig.rng.random_range(0..40))).await;

        rig.inflict(fault, victims).await;
        let took = rig.recovery().await;
        assert!(took < RECOVERY_LIMIT, "fault {round}, {fault:?}: signing resumed after {took:?}");
        assert!(
            rollback || rig.rollbacks_seen() == rollbacks_seen,
            "fault {round}, {fault:?} looked like a rollback"
        );
        recoveries.entry(fault).or_default().push(took);

        let acknowledged = std::mem::take(&mut rig.ledger.lock().acknowledged);
        for each in acknowledged.into_iter().filter(|_| !(rollback && victims.contains(&0))) {
            let again = client.sign_batch(&keys[each.key].name, each.items, each.id).await.unwrap();
            assert_eq!(again, each.signed, "fault {round}, {fault:?}: a result was lost");
        }
        if let Some(created) = new_key
            && let Ok(key) = created.await.unwrap()
        {
            rig.pair.sign(&key.info, 1).await;
        }
    }

    assert!(tasks.try_join_next().is_none(), "a client stopped");
    tasks.shutdown().await;
    assert_eq!([rig.pair.p1.freezes().await, rig.pair.p2.freezes().await], ["", ""]);
    rig.pair.json(&["audit", "verify"]).await;
    let ledger = rig.ledger.lock();
    assert!(ledger.violations.is_empty() && ledger.replays > 0 && ledger.failures > 0);
    println!(
        "{} signatures, {} replays refused, {} tries failed",
        ledger.nonces.len(),
        ledger.replays,
        ledger.failures
    );
    for (fault, mut times) in recoveries {
        times.sort();
        println!(
            "{fault:?}: {} times, recovery median {:.2?}, longest {:.2?}",
            times.len(),
            times[times.len() / 2],
            times[times.len() - 1]
        );
    }
}
