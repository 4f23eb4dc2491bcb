//! Setting up, import, backups and recovery.

use std::fs;
use std::process::Command;

use twinsign_client::KeyKind;

use crate::harness::cards::*;
use crate::harness::*;

#[tokio::test]
async fn an_imported_key_is_recovered_from_the_backups_of_any_two_parties() {
    let trio = Deployment::start_with(3).await;
    let secret = "c0ffee42".repeat(8);
    succeeded(trio.cli(&["key", "import", "key", "-"], secret.as_bytes()).await);
    let daemons: Vec<_> = trio.daemons().collect();
    let recover = |parties: &[usize]| {
        let mut recover = Command::new(TWINSIGND);
        recover.args(["recover", "key", "--output", "-"]);
        for daemon in parties.iter().map(|&index| daemons[index]) {
            recover.arg(daemon.backup_dir()).arg("--identity").arg(daemon.backup_identity());
        }
        recover.output().unwrap()
    };
    for parties in [&[0, 1][..], &[0, 2], &[2, 1], &[0, 1, 2]] {
        assert_eq!(succeeded(recover(parties)).trim(), secret);
    }
    assert_failed(&recover(&[2]), "add another party's");
}

#[tokio::test]
async fn each_party_comes_back_from_its_backups_while_the_others_sign() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    for index in 0..3 {
        trio.json(&["key", "refresh", "key"]).await;
        let lost = trio.party(index);
        let (identity, backups) = (lost.backup_identity(), lost.backup_dir());
        lost.kill();
        fs::remove_dir_all(&lost.dir).unwrap();
        succeeded(lost.restore(&identity, &backups, &[]).await);
        trio.sign(&key, 1).await;
        trio.run_only(&[0, 1, 2]).await;
        trio.agreed(&key.name).await;
    }
    trio.sign_with_every_pair(&key).await;
}

#[tokio::test]
async fn a_pair_takes_in_a_third_party_for_its_later_keys() {
    let mut parties = Pair::start().await;
    let old = parties.create("old", KeyKind::Hashes).await;
    let (dir, address) = (
        parties.dir.path().to_owned(),
        format!("127.0.0.1:{}", parties.p2.config().listen.port() + 1),
    );
    for party in ["p0", "p3"] {
        let mut init = Command::new(TWINSIGND);
        succeeded(
            init.args(["init", "--party", party, "--address", &address])
                .current_dir(&dir)
                .output()
                .unwrap(),
        );
    }
    let deployment = parties.client_config().deployment;
    assert_failed(
        &Card::of(&dir.join("p3")).give(&parties.p1.dir, &["pair"], &[]),
        &format!("pass --deployment {deployment}"),
    );
    for (party, asked, cause) in
        [("p0", deployment.as_str(), "would sort first"), ("p3", "other", "and not of other")]
    {
        assert_failed(
            &Card::of(&dir.join(party)).give(&parties.p1.dir, &["pair"], &["--deployment", asked]),
            cause,
        );
    }
    parties.rest.push(Daemon::new(dir.join("p3"), parties.p1.witness_dir.with_file_name("p3")));
    // It forgets --deployment at first.
    succeeded(Card::of(&parties.p1.dir).give(&dir.join("p3"), &["pair"], &[]));
    let (unaware, card) = (dir.join("client/unaware.toml"), Card::of(&parties.p2.dir));
    succeeded(card.give(&dir.join("p3"), &["pair"], &["--deployment", deployment.as_str()]));
    fs::copy(parties.client_config_file(), &unaware).unwrap();
    parties.introduce(&[2]);
    parties.restart_all().await;

    let new = parties.create("new", KeyKind::Hashes).await;
    assert_eq!((old.parties.len(), new.parties.len()), (2, 3));
    assert_eq!(parties.json(&["key", "list"]).await.len(), 2);
    assert_eq!(parties.signers(&old).await, [0, 1]);
    parties.sign_with_every_pair(&new).await;

    parties.p2.kill();
    let mut freeze = Command::new(cli_program());
    assert_failed(
        &freeze.args(["freeze", "all", "--config"]).arg(unaware).output().unwrap(),
        "any two of p2, p3",
    );
}

#[tokio::test]
async fn a_config_in_which_one_party_could_pass_for_two_is_refused() {
    let trio = Deployment::init_with(3);
    let (good, config) = (fs::read_to_string(trio.p2.config_file()).unwrap(), trio.p2.config());
    let roles = succeeded(trio.p2.run(&["check"]).await);
    assert!(
        roles.contains("and calls p3 at 127.0.0.1") && roles.contains("It co-signs for p1."),
        "{roles}"
    );
    let [p1, p3] = [0, 1].map(|index| config.peers[index].identity_key.to_string());
    for (from, to, cause) in [
        (&*p3, &*p1, "the identity key of another"),
        ("p3-ca.pem", "p1-ca.pem", "p3 and p1 share a CA"),
        ("\naddress =", "\n# address =", "whose names sort after p2"),
    ] {
        trio.p2.edit_config(from, to);
        assert_failed(&trio.p2.run(&["check"]).await, cause);
        fs::write(trio.p2.config_file(), &good).unwrap();
    }
}

#[tokio::test]
async fn a_key_that_is_restored_from_before_it_was_finished_keeps_its_later_state() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.json(&["key", "disable", "key"]).await;
    pair.p2.stop().await;
    let files = fs::read_dir(pair.p2.backup_dir()).unwrap().map(|entry| entry.unwrap().path());
    let first = files.filter(|file| file.to_string_lossy().contains("/key.key.")).min().unwrap();
    fs::remove_dir_all(pair.p2.dir.join("data")).unwrap();
    let said = succeeded(pair.p2.restore(&pair.p2.backup_identity(), &first, &[]).await);
    assert!(said.contains("if another party holds it too"), "{said}");
    pair.p2.start().await;
    assert_eq!(pair.agreed(&key.name).await.state, twinsign_client::KeyState::Disabled);
}
