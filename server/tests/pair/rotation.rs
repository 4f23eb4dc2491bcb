use std::fs;

use twinsign_client::{Item, KeyKind};

use crate::harness::*;

#[tokio::test]
async fn a_new_master_key_keeps_the_keys_the_results_and_the_log_and_retires_the_old_one() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let client = pair.client();
    let sign =
        async || client.sign(&key.name, Item::hash([1; 32]), "id".parse().unwrap()).await.unwrap();
    let signed = sign().await;
    assert_failed(&pair.p1.run(&["rotate-master-key"]).await, "another twinsignd");
    pair.p1.stop().await;

    let (file, sealed) = (
        pair.p1.dir.join("master.key"),
        pair.p1.query::<Vec<u8>>("SELECT sealed FROM shares").await.remove(0),
    );
    let old = fs::read(&file).unwrap();
    let (data, unmounted) = (pair.p1.dir.join("data"), pair.p1.dir.join("elsewhere"));
    fs::rename(&data, &unmounted).unwrap();
    assert_failed(&pair.p1.run(&["rotate-master-key"]).await, "no database");
    fs::rename(unmounted, data).unwrap();
    succeeded(pair.p1.run(&["rotate-master-key"]).await);
    assert!(
        !pair
            .p1
            .copy_data()
            .0
            .values()
            .any(|file| file.windows(64).any(|bytes| *bytes == sealed[..64]))
    );
    let new = fs::read(&file).unwrap();
    fs::write(&file, old).unwrap();
    assert_failed(&pair.p1.run(&["serve"]).await, "another master key");
    fs::write(&file, new).unwrap();

    pair.p1.start().await;
    assert_eq!(sign().await, signed);
    pair.sign(&key, 1).await;
    assert_eq!(pair.audit("p1").await[2]["event"], "master_key_rotated");
}

#[tokio::test]
async fn a_rotation_that_is_cut_short_at_any_step_loses_nothing() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (file, staged) = (pair.p2.dir.join("master.key"), pair.p2.dir.join("master.key.new"));
    for step in ["writing the new key", "committing", "replacing the file"] {
        pair.p2.stop().await;
        match step {
            "writing the new key" => fs::write(&staged, "12ab").unwrap(),
            "committing" => {
                pair.p2.sql("CREATE TRIGGER fail BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'no room'); END").await;
                assert_failed(&pair.p2.run(&["rotate-master-key"]).await, "no room");
                pair.p2.sql("DROP TRIGGER fail").await;
            }
            _ => {
                let old = fs::read(&file).unwrap();
                succeeded(pair.p2.run(&["rotate-master-key"]).await);
                fs::rename(&file, &staged).unwrap();
                fs::write(&file, old).unwrap();
                assert_failed(&pair.p2.run(&["serve"]).await, "run `rotate-master-key` again");
            }
        }
        assert!(staged.exists());
        succeeded(pair.p2.run(&["rotate-master-key"]).await);
        assert!(!staged.exists());
        pair.p2.start().await;
        pair.sign(&key, 1).await;
    }
}
