//! Two operators and a client, who swap nothing but cards.

use std::fs;
use std::path::Path;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::Code;
use twinsign_client::{Client, KeyKind};

use crate::harness::cards::*;
use crate::harness::*;

const EVERYTHING: &str = "create,import,sign,refresh,retire,audit";

fn new_parties(dir: &Path, base_port: u16) {
    for (party, port) in [("p1", base_port), ("p2", base_port + 1)] {
        let mut init = Command::new(TWINSIGND);
        init.args(["init", "--party", party, "--address", &format!("localhost:{port}")]);
        succeeded(init.current_dir(dir).output().unwrap());
    }
}

#[tokio::test]
async fn cards_alone_make_a_pair_that_signs_and_imports() {
    let pair = Pair::set_up(|dir, port| {
        new_parties(dir, port);
        let client = new_client(dir, "client");
        assert_failed(&command_in(&dir.join("p1"), &["serve"]), "give `twinsignd pair` its card");
        assert_failed(&command_in(&client, &["status"]), "give `twinsign pair` their cards");
        pin_parties(&client, &pair_parties(dir));
        enrol(dir, &client, EVERYTHING);
    });
    for member in ["p1", "p2", "client"] {
        let card = fs::read_to_string(pair.dir.path().join(member).with_extension("card")).unwrap();
        assert!(!card.contains("PRIVATE") && !card.contains("SECRET-KEY"));
    }
    let pair = pair.started().await;
    pair.sign(&pair.create("key", KeyKind::Hashes).await, 1).await;
    succeeded(pair.cli(&["key", "import", "imported", "-"], &[b'1'; 64]).await);
    let listed = succeeded(pair.p2.run(&["client", "list"]).await);
    assert!(listed.starts_with("client ") && listed.ends_with(&format!(" {EVERYTHING} on *\n")));
}

#[test]
fn a_card_changed_in_any_field_is_refused_and_one_saved_on_windows_is_not() {
    let (pair, other) = (Pair::init(), Pair::init());
    let (card, foreign) = (Card::of(&pair.p2.dir), Card::of(&other.p1.dir));
    let [own, foreign] = [&card, &foreign].map(|each| fs::read_to_string(&each.file).unwrap());
    let config = fs::read(pair.p1.config_file()).unwrap();
    let parse = |text: &str| text.parse::<toml_edit::DocumentMut>().unwrap();
    for (field, value) in parse(&foreign).iter().filter(|(field, _)| *field != "format") {
        let mut forged = parse(&own);
        forged[field] = value.clone();
        fs::write(&card.file, forged.to_string()).unwrap();
        assert_failed(&card.give(&pair.p1.dir, &["pair"], &[]), "has another fingerprint");
    }
    for (text, cause) in [
        (fs::read_to_string(pair.p2.dir.join("tls.key")).unwrap(), "is not a twinsign card"),
        (own.clone() + &"#".repeat(70_000), "at most 65536 bytes"),
    ] {
        fs::write(&card.file, text).unwrap();
        assert_failed(&card.give(&pair.p1.dir, &["pair"], &[]), cause);
    }

    fs::write(&card.file, format!("\u{feff}\r\n{}\r\n", own.replace('\n', "\r\n"))).unwrap();
    let typed = Card { fingerprint: card.fingerprint.to_uppercase().replace('-', " "), ..card };
    succeeded(typed.give(&pair.p1.dir, &["pair"], &[]));
    assert_eq!(fs::read(pair.p1.config_file()).unwrap(), config);
}

#[test]
fn no_card_takes_the_place_of_another_member() {
    let (pair, other) = (Pair::init(), Pair::init());
    let files = || {
        ["twinsignd.toml", "p2-ca.pem", "client-ca.pem"]
            .map(|file| fs::read(pair.p1.dir.join(file)).unwrap())
    };
    let (before, grant) = (files(), ["--keys", "*", "--operations", "sign"]);
    let (pin, add, elsewhere) = (&["pair"][..], &["client", "add"][..], other.dir.path());
    fs::create_dir(elsewhere.join("more")).unwrap();
    let (named_p2, new) = (new_client(&elsewhere.join("more"), "p2"), new_client(elsewhere, "new"));
    for (folder, command, more, cause) in [
        (&pair.p1.dir, pin, &[][..], "this party's own card"),
        (&other.p1.dir, pin, &[], "both parties are named p1"),
        (&other.p2.dir, pin, &[], "another identity is already pinned as p2"),
        (&new, pin, &[], "new is a client, not a party"),
        (&pair.p2.dir, add, &grant, "p2 is a party, not a client"),
        (&elsewhere.join("client"), add, &grant, "another identity is already pinned as client"),
        (&named_p2, add, &grant, "p2-ca.pem is in use"),
        (&new, add, &[], "say what a new client may do"),
        (&new, add, &["--keys", "*", "--operations", "mint"], "unknown variant `mint`"),
        (&new, add, &["--keys", "a\"]\nx = [\"", "--operations", "sign"], "must be 1 to 64"),
    ] {
        assert_failed(&Card::of(folder).give(&pair.p1.dir, command, more), cause);
        assert!(files() == before && !pair.p1.dir.join("new-ca.pem").exists(), "{cause}");
    }
    assert_failed(
        &command_in(&pair.p1.dir, &["client", "remove", "clint"]),
        "there is no client clint",
    );
}

#[tokio::test]
async fn a_card_that_lists_the_cas_of_others_shuts_nobody_out() {
    let pair = Pair::init();
    let (folder, grant) =
        (new_client(pair.dir.path(), "sly"), ["--keys", "*", "--operations", "read"]);
    let honest = Card::of(&folder);
    let mut text: toml_edit::DocumentMut =
        fs::read_to_string(&honest.file).unwrap().parse().unwrap();
    let cas =
        ["ca.pem", "p1-ca.pem"].map(|file| fs::read_to_string(pair.p2.dir.join(file)).unwrap());
    text["ca"] = toml_edit::value(cas.concat());
    let mut offer = |tls_name: &str| {
        text["tls_name"] = toml_edit::value(tls_name);
        fs::write(&honest.file, text.to_string()).unwrap();
        let parsed = twinsign_client::enrol::Card::parse(&text.to_string());
        let fingerprint =
            parsed.map_or(honest.fingerprint.clone(), |card| card.fingerprint().to_string());
        Card { file: honest.file.clone(), fingerprint }.give(
            &pair.p2.dir,
            &["client", "add"],
            &grant,
        )
    };
    assert_failed(&offer("LocalHost"), "which other certificates carry too");
    assert_failed(&offer("P1"), "the CA and the TLS name of peer p1");
    succeeded(offer("sly"));

    // By hand, it gets past the card's checks, and still comes after the operator and the peer.
    pair.p2.edit_config("sly-ca.pem\"", "sly-ca.pem\"\ntls_name = \"localhost\"");
    let pair = pair.started().await;
    assert_eq!(pair.p2.freezes().await, "");
}

/// A root and an intermediate, as companies have them.
struct Team {
    root: CertifiedIssuer<'static, KeyPair>,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Team {
    fn new(name: &str) -> Self {
        let params = |level: &str| {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, format!("{name} {level}"));
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params
        };
        let key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(params("root"), key()).unwrap();
        Self { issuer: CertifiedIssuer::signed_by(params("issuing"), key(), &root).unwrap(), root }
    }

    fn issue(&self, folder: &Path, names: &[&str]) {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(names).unwrap().signed_by(&key, &self.issuer).unwrap();
        fs::write(folder.join("tls.pem"), leaf.pem() + &self.issuer.pem()).unwrap();
        fs::write(folder.join("tls.key"), key.serialize_pem()).unwrap();
    }

    /// The CA's file holds its key too, as some tools write it.
    fn take_over(&self, folder: &Path, config: &str, name: &str) {
        self.issue(folder, &[name]);
        fs::write(folder.join("ca.pem"), self.root.pem() + &self.root.key().serialize_pem())
            .unwrap();
        fs::remove_file(folder.join("ca.key")).unwrap();
        let text = fs::read_to_string(folder.join(config)).unwrap();
        fs::write(folder.join(config), text.replace("[tls]", &format!("[tls]\nname = \"{name}\"")))
            .unwrap();
    }
}

#[tokio::test]
async fn a_team_ca_serves_a_party_and_a_client_and_admits_nobody_else_that_it_issues() {
    let (team, other_team) = (Team::new("ours"), Team::new("theirs"));
    let pair = Pair::set_up(|dir, port| {
        new_parties(dir, port);
        let client = new_client(dir, "client");
        team.take_over(&dir.join("p1"), "twinsignd.toml", "signer.ours.test");
        team.take_over(&client, "twinsign.toml", "custody.ours.test");
        other_team.take_over(&dir.join("p2"), "twinsignd.toml", "signer.theirs.test");
        pin_parties(&client, &pair_parties(dir));
        enrol(dir, &client, EVERYTHING);
        assert!(!fs::read_to_string(dir.join("p1.card")).unwrap().contains("PRIVATE"));
    });
    let pair = pair.started().await;
    pair.sign(&pair.create("key", KeyKind::Hashes).await, 1).await;
    assert_failed(&pair.p1.run(&["renew-certificate"]).await, "replace the two files");
    team.issue(&pair.p1.dir, &["signer.ours.test"]);
    pair.reload().await;

    let client = pair.dir.path().join("client");
    for (issuer, names) in [
        (&team, &["printer.ours.test"][..]),
        (&team, &["*.ours.test"]),
        (&other_team, &["custody.ours.test"]),
    ] {
        issuer.issue(&client, names);
        let status = Client::new(&pair.client_config()).unwrap().status().await;
        assert_refused(status, Code::Unauthenticated, "not the name in our certificate");
    }

    let ca = fs::read(pair.p1.dir.join("ca.pem")).unwrap();
    assert_failed(
        &pair.p1.run(&["renew-certificate", "--new-ca"]).await,
        "not a CA that twinsign made",
    );
    assert_eq!(fs::read(pair.p1.dir.join("ca.pem")).unwrap(), ca);

    let mut pair = pair;
    other_team.issue(&pair.p2.dir, &["*.theirs.test"]);
    pair.p2.crash_and_restart().await;
    until("P1 refuses a wildcard", async || pair.p1.log().contains("lacks the exact name")).await;

    team.issue(&pair.p2.dir, &["signer.theirs.test"]);
    fs::copy(pair.p1.dir.join("ca.pem"), pair.p2.dir.join("ca.pem")).unwrap();
    assert_failed(&Card::of(&pair.p2.dir).give(&pair.p1.dir, &["pair"], &[]), "share a CA");
}
