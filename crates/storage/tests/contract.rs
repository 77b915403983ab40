//! These tests say what every store must do. Each test runs against each implementation.

mod database;

use bytes::Bytes;
use futures_util::{future::LocalBoxFuture, stream};
use platform::disk::FileIo;
use yukue_storage::{
    Batch, Embedded, Postgres, Store, StoreError,
    backup::{self, Item},
    faulty::Faulty,
};

/// This opens the same stored data each time it is called.
type Open<'a> = &'a dyn Fn() -> LocalBoxFuture<'a, Box<dyn Store>>;

macro_rules! against_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn embedded() {
                let directory = tempfile::tempdir().unwrap();
                $test(&|| Box::pin(async { Box::new(Embedded::open(directory.path()).unwrap()) as _ })).await;
            }

            #[tokio::test]
            async fn embedded_with_portable_file_io() {
                let directory = tempfile::tempdir().unwrap();
                let open = || Embedded::open_with(directory.path(), FileIo::Portable).unwrap();
                $test(&|| Box::pin(async { Box::new(open()) as _ })).await;
            }

            #[tokio::test]
            async fn faulty() {
                let store = Faulty::new(2);
                $test(&|| Box::pin(async { Box::new(store.clone()) as _ })).await;
            }

            #[tokio::test]
            #[ignore = "scripts/test starts the server that it needs"]
            async fn postgres() {
                let addresses = vec![database::fresh().await.parse().unwrap(), database::fresh().await.parse().unwrap()];
                $test(&|| Box::pin(async { Box::new(Postgres::open(addresses.clone(), 1).await.unwrap()) as _ })).await;
            }
        }
    )*};
}

against_every_store!(
    commits_are_there_after_reopening,
    the_last_change_to_a_key_or_a_pack_counts,
    several_packs_are_read_in_the_order_asked_for,
    a_scan_is_ordered_bounded_and_within_its_shard,
    a_new_owner_fences_the_old_one,
    a_swap_needs_the_current_version,
    a_blob_reads_back_in_any_range,
    a_broken_upload_leaves_the_old_blob,
    a_backup_restores_whole_without_what_came_after,
    a_backup_has_all_shards_as_of_one_moment,
);

fn some(text: &'static str) -> Option<Bytes> {
    Some(text.into())
}

fn records(keys: impl IntoIterator<Item = u128>) -> Batch {
    Batch { records: keys.into_iter().map(|key| (key, some("value"))).collect(), ..Batch::default() }
}

async fn commits_are_there_after_reopening(open: Open<'_>) {
    {
        let handle = open().await.acquire(0).await.unwrap();
        let first = Batch {
            records: vec![(1, some("a")), (2, some("b")), (3, some("d"))],
            cleared: vec![],
            packs: vec![(7, some("x")), (8, some("y"))],
        };
        handle.commit(first).await.unwrap();
        handle
            .commit(Batch {
                records: vec![(1, None), (2, some("c")), (4, some("e"))],
                cleared: Vec::from([3..5, 7..9]),
                packs: vec![(7, None)],
            })
            .await
            .unwrap();
    }
    let handle = open().await.acquire(0).await.unwrap();
    assert_eq!(handle.scan(0..u128::MAX, 10).await.unwrap(), [(2, "c".into())]);
    assert_eq!((handle.read(7).await.unwrap(), handle.read(8).await.unwrap()), (None, some("y")));
}

async fn the_last_change_to_a_key_or_a_pack_counts(open: Open<'_>) {
    let (handle, pack) = (open().await.acquire(0).await.unwrap(), large().slice(..1_500_000));
    let records = vec![(1, some("a")), (2, None), (1, None), (2, some("b")), (2, some("c"))];
    let packs = vec![(1, some("x")), (2, Some(pack.clone())), (1, None)];
    handle.commit(Batch { records, cleared: vec![], packs }).await.unwrap();
    assert_eq!(handle.scan(0..9, 9).await.unwrap(), [(2, "c".into())]);
    let each = [vec![], vec![(2, "c".into())], vec![], vec![(2, "c".into())]];
    assert_eq!(handle.scan_all(vec![3..9, 0..3, 0..2, 2..3]).await.unwrap(), each);
    assert!((handle.read(1).await.unwrap(), handle.read(2).await.unwrap()) == (None, Some(pack)));
}

async fn several_packs_are_read_in_the_order_asked_for(open: Open<'_>) {
    let packs = |packs| Batch { packs, ..Batch::default() };
    let earlier = packs(vec![(1, some("a")), (2, some("b")), (3, some("c")), (4, some("d"))]);
    open().await.acquire(0).await.unwrap().commit(earlier).await.unwrap();
    let handle = open().await.acquire(0).await.unwrap();
    handle.commit(packs(vec![(2, None), (5, some("e"))])).await.unwrap();
    let found = handle.read_all(vec![4, 5, 9, 2, 1]).await.unwrap();
    assert_eq!(found, [some("d"), some("e"), None, None, some("a")]);
}

async fn a_scan_is_ordered_bounded_and_within_its_shard(open: Open<'_>) {
    let store = open().await;
    let handle = store.acquire(1).await.unwrap();
    handle.commit(records([1 << 100, 300, 5, 2, 256])).await.unwrap();
    let keys =
        async |range, limit| Vec::from_iter(handle.scan(range, limit).await.unwrap().into_iter().map(|row| row.0));
    assert_eq!(keys(3..u128::MAX, 3).await, [5, 256, 300]);
    assert_eq!(keys(2..256, 10).await, [2, 5]);
    assert_eq!(store.acquire(0).await.unwrap().scan(0..u128::MAX, 10).await.unwrap(), []);
}

async fn a_new_owner_fences_the_old_one(open: Open<'_>) {
    let store = open().await;
    let (old, new) = (store.acquire(0).await.unwrap(), store.acquire(0).await.unwrap());
    assert_eq!(old.commit(records([1])).await, Err(StoreError::Fenced));
    new.commit(records([2])).await.unwrap();
    assert_eq!(new.scan(0..9, 10).await.unwrap(), [(2, "value".into())]);
}

async fn a_swap_needs_the_current_version(open: Open<'_>) {
    let second = {
        let store = open().await;
        let catalogue = store.catalogue();
        let first = catalogue.swap("a/1", None, some("old")).await.unwrap();
        assert_eq!(catalogue.swap("a/1", None, some("rival")).await, Err(StoreError::Conflict));
        catalogue.swap("a/1", Some(first), None).await.unwrap();
        let second = catalogue.swap("a/1", None, some("new")).await.unwrap();
        assert_eq!(catalogue.swap("a/1", Some(first), some("stale")).await, Err(StoreError::Conflict));
        let other = catalogue.swap("b/1", None, some("other")).await.unwrap();

        let swap = |name: &str, expected, value| yukue_storage::Swap { name: name.into(), expected, value };
        let half_stale = vec![swap("a/2", None, some("never")), swap("a/1", Some(first), None)];
        assert_eq!(catalogue.swap_all(half_stale).await, Err(StoreError::Conflict));
        let versions = catalogue.swap_all(vec![swap("b/1", Some(other), None), swap("b/2", None, some("new"))]).await;
        let [kept] = &catalogue.list("b/").await.unwrap()[..] else { panic!("one of the two is left") };
        assert_eq!((&*kept.name, kept.version), ("b/2", versions.unwrap()[1]));
        second
    };
    let listed = open().await.catalogue().list("a/").await.unwrap();
    assert_eq!(listed, [yukue_storage::Definition { name: "a/1".into(), version: second, value: "new".into() }]);
}

fn large() -> Bytes {
    (0..9_000_000u32).map(|n| (n % 251) as u8).collect()
}

async fn a_blob_reads_back_in_any_range(open: Open<'_>) {
    let content = large();
    {
        let store = open().await;
        let parts = content.chunks(700_001).map(|part| Ok(Bytes::copy_from_slice(part)));
        store.blobs().put("code/a", Box::pin(stream::iter(parts))).await.unwrap();
        store.blobs().put_whole("empty", Bytes::new()).await.unwrap();
    }
    let store = open().await;
    let blobs = store.blobs();
    for range in [0..9_000_000, 0..1, 261_887..261_889, 300_000..300_000, 4_000_000..5_000_000] {
        let expected = content.slice(range.start as usize..range.end as usize);
        assert!(blobs.get("code/a", range.clone()).await.unwrap() == Some(expected), "{range:?}");
    }
    assert_eq!(blobs.get("code/a", 9_500_000..9_600_000).await.unwrap(), some(""));
    assert_eq!(blobs.get_whole("empty").await.unwrap(), some(""));
    assert_eq!(blobs.list("code/").await.unwrap(), [("code/a".into(), 9_000_000)]);
    assert_eq!(blobs.page("", "", 1).await.unwrap(), [("code/a".into(), 9_000_000)]);
    assert_eq!(blobs.page("", "code/a", 5).await.unwrap(), [("empty".into(), 0)]);
    assert_eq!(blobs.page("code/", "code/a", 5).await.unwrap(), []);
    blobs.delete("code/a").await.unwrap();
    assert_eq!(blobs.get_whole("code/a").await.unwrap(), None);
}

async fn a_broken_upload_leaves_the_old_blob(open: Open<'_>) {
    let store = open().await;
    store.blobs().put_whole("a", "old".into()).await.unwrap();
    let broken = stream::iter([Ok(large()), Err(StoreError::Failed("cut off".into()))]);
    assert_eq!(store.blobs().put("a", Box::pin(broken)).await, Err(StoreError::Failed("cut off".into())));
    assert_eq!(store.blobs().get_whole("a").await.unwrap(), some("old"));
}

async fn a_backup_restores_whole_without_what_came_after(open: Open<'_>) {
    let store = open().await;
    let mut handles = Vec::new();
    for shard in 0..store.shard_count() {
        handles.push(store.acquire(shard).await.unwrap());
    }
    // This is more than a log holds, so that some of it has had its checkpoint, and more than the backup runs ahead.
    let content = large().slice(..1 << 20);
    for id in 0..40 {
        let packs = vec![(id, Some(content.clone()))];
        handles[1].commit(Batch { packs, ..records([id.into()]) }).await.unwrap();
    }
    let (gone, cleared) = (vec![(0, None), (39, None)], Vec::from([1..2, 3..38]));
    handles[1].commit(Batch { records: vec![(0, None), (2, some("new"))], cleared, packs: gone }).await.unwrap();
    for name in ["kept", "secret"] {
        store.catalogue().swap(name, None, some("{}")).await.unwrap();
    }
    for (name, content) in [("empty", Bytes::new()), ("large", large())] {
        store.blobs().put_whole(name, content).await.unwrap();
    }

    let (sender, mut chunks) = tokio::sync::mpsc::channel::<yukue_storage::Result<Bytes>>(1);
    let fetch = async {
        let mut file = Vec::from(chunks.recv().await.unwrap().unwrap());
        handles[1].commit(Batch { packs: vec![(38, None)], ..records([99]) }).await.unwrap();
        store.blobs().delete("large").await.unwrap();
        while let Some(chunk) = chunks.recv().await {
            file.extend(chunk.unwrap());
        }
        file
    };
    let (((), file), copy) = (
        tokio::join!(
            backup::write(&*store, |it| Ok(!matches!(it, Item::Definition(name, _) if name == "secret")), sender),
            fetch
        ),
        Faulty::new(store.shard_count()),
    );
    let restore = || backup::restore(backup::Reader::new(&file[..]).unwrap(), &copy);
    restore().await.unwrap();

    let handle = copy.acquire(1).await.unwrap();
    assert_eq!(
        handle.scan(0..u128::MAX, 99).await.unwrap(),
        [(2, "new".into()), (38, "value".into()), (39, "value".into())]
    );
    assert_eq!((copy.pack_bytes(), handle.read(38).await.unwrap() == Some(content)), (38 << 20, true));
    assert_eq!(
        Vec::from_iter(copy.catalogue().list("").await.unwrap().into_iter().map(|it| it.name)),
        ["kept", "restore/last"]
    );
    assert_eq!(copy.blobs().get_whole("empty").await.unwrap(), some(""));
    assert!(copy.blobs().get_whole("large").await.unwrap() == Some(large()));
    assert!(restore().await.is_err_and(|error| error.to_string().contains("this store is not new")));

    let half = Faulty::new(store.shard_count());
    assert!(backup::restore(backup::Reader::new(&file[..file.len() / 2]).unwrap(), &half).await.is_err());
    assert!(backup::check_not_half_restored(&half).await.is_err());
}

async fn a_backup_has_all_shards_as_of_one_moment(open: Open<'_>) {
    let store = open().await;
    let mut handles = Vec::new();
    for shard in 0..store.shard_count() {
        handles.push(store.acquire(shard).await.unwrap());
    }
    let count_in_turn = async {
        for count in 0u64.. {
            let records = vec![(0, Some(Bytes::from(count.to_string())))];
            handles[count as usize % 2].commit(Batch { records, ..Batch::default() }).await.unwrap();
        }
    };
    let back_up = async {
        let mut whole_ones = 0;
        while whole_ones < 30 {
            let (sender, mut chunks) = tokio::sync::mpsc::channel(1);
            backup::write(&*store, |_| Ok(true), sender).await;
            let file = chunks.recv().await.unwrap().unwrap();
            let count = |item| match item {
                Ok(Item::Record(_, _, count)) => str::from_utf8(&count).unwrap().parse::<u64>().unwrap(),
                other => panic!("{other:?}"),
            };
            if let [first, second] = Vec::from_iter(backup::Reader::new(&file[..]).unwrap().map(count))[..] {
                assert_eq!(first.abs_diff(second), 1);
                whole_ones += 1;
            }
            tokio::task::yield_now().await;
        }
    };
    tokio::select! { () = count_in_turn => {}, () = back_up => {} }
}
