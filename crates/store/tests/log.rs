//! The embedded store's log and checkpoints, under what a crash or a bad disk leaves behind.

use std::{fs, path::Path};

use bytes::Bytes;
use yukue_store::{Batch, Embedded, Key, Store, StoreError, faulty::Faulty};

const BLOCK: usize = 4096;

/// Commits records 0, 1 and 2 one by one, changes the log, and returns the keys that are then there.
async fn after_changing_the_log(change: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<Key>, StoreError> {
    let directory = tempfile::tempdir().unwrap();
    let lease = Embedded::open(directory.path()).unwrap().acquire(0).await.unwrap();
    for key in 0..3 {
        lease.commit(Batch { records: vec![(key, Some("value".into()))], ..Batch::default() }).await.unwrap();
    }
    drop(lease);
    let mut log = fs::read(directory.path().join("shard-0.log")).unwrap();
    change(&mut log);
    fs::write(directory.path().join("shard-0.log"), log).unwrap();
    keys_in(directory.path()).await
}

async fn keys_in(directory: &Path) -> Result<Vec<Key>, StoreError> {
    let lease = Embedded::open(directory).unwrap().acquire(0).await?;
    Ok(lease.scan(0..Key::MAX, 100).await?.into_iter().map(|(key, _)| key).collect())
}

#[tokio::test]
async fn a_torn_last_commit_is_left_out() {
    assert_eq!(after_changing_the_log(|log| log[2 * BLOCK + 24..].fill(0)).await, Ok(vec![0, 1]));
    assert_eq!(after_changing_the_log(|log| log.truncate(2 * BLOCK + 10)).await, Ok(vec![0, 1]));
}

#[tokio::test]
async fn a_flipped_bit_in_an_earlier_commit_is_reported_and_not_passed_over() {
    // The salt, the length, the checksum and the content, of the first frame and of the second.
    for at in [0, 8, 15, 16, 24, BLOCK, BLOCK + 24] {
        let outcome = after_changing_the_log(|log| log[at] ^= 1).await;
        assert!(matches!(outcome, Err(StoreError::Damaged(_))), "byte {at}: {outcome:?}");
    }
}

#[test]
fn a_missing_log_is_not_taken_for_an_empty_one() {
    let directory = tempfile::tempdir().unwrap();
    drop(Embedded::open(directory.path()).unwrap());
    fs::remove_file(directory.path().join("shard-2.log")).unwrap();
    assert!(Embedded::open(directory.path()).is_err_and(|error| error.to_string().contains("shard-2.log")));
}

#[tokio::test]
async fn random_commits_read_back_as_from_memory_across_checkpoints_and_restarts() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let (model, mut packs) = (Faulty::new(1).acquire(0).await.unwrap(), Vec::new());
    for _restart in 0..8 {
        let lease = Embedded::open(directory.path()).unwrap().acquire(0).await.unwrap();
        for _commit in 0..40 {
            let value = Bytes::from(random.u64(..).to_string());
            let mut record = || (random.u128(..60), random.bool().then(|| value.clone()));
            let records = vec![record(), record(), record()];
            let cleared = Vec::from_iter(Some(random.u128(..600)).map(|start| start..start + 5));
            let mut changes = vec![(packs.len() as u64, Some(value.repeat(random.usize(..20_000)).into()))];
            changes.extend(random.choice(&packs).map(|&old| (old, None)));
            packs.push(packs.len() as u64);
            for store in [&lease, &model] {
                let (records, cleared, packs) = (records.clone(), cleared.clone(), changes.clone());
                store.commit(Batch { records, cleared, packs }).await.unwrap();
            }
            let (keys, limit) = (random.u128(..30)..random.u128(30..70), random.usize(1..30));
            assert_eq!(lease.scan(keys.clone(), limit).await, model.scan(keys, limit).await);
        }
        for &pack in &packs {
            assert!(lease.read(pack).await == model.read(pack).await, "pack {pack}");
        }
    }
    let log_bytes = fs::metadata(directory.path().join("shard-0.log")).unwrap().len();
    assert!((8 << 20..9 << 20).contains(&log_bytes), "the log was filled and reused, but has {log_bytes} bytes");
}

#[tokio::test]
async fn a_lost_stamp_or_a_half_made_file_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("shard-0.new"), [0; BLOCK]).unwrap();
    let lease = Embedded::open(directory.path()).unwrap().acquire(0).await.unwrap();
    lease.commit(Batch { records: vec![(7, Some("value".into()))], ..Batch::default() }).await.unwrap();
    drop(lease);
    fs::remove_file(directory.path().join("format.json")).unwrap();
    assert_eq!(keys_in(directory.path()).await, Ok(vec![7]));
}
