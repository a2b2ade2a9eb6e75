//! The local cache of remote files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use keyberg_table::ErrorKind;
use keyberg_table::storage::Durability;

use crate::fixtures::{Place, contract, noise, visited};

contract!([
    what_we_wrote_is_not_fetched, a_lookup_fetches_one_block_once, damage_is_a_miss, a_wrong_size_poisons_nothing,
    a_long_read_is_kept_from_its_second_time_on, deleted_and_forgotten_files_are_gone
] for minio = Place::minio());

fn cached_files(place: &Place) -> Vec<PathBuf> {
    let entries = fs::read_dir(place.scratch.path().join("cache/pages-v1")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("ledger")).collect()
}

/// The requests that a new process makes to read a file, which must equal `noise(length)`.
fn requests_to_read(place: &Place, location: &str, length: usize) -> u64 {
    let storage = place.storage();
    assert!(storage.read_cached(location).unwrap() == noise(length));
    storage.usage().requests
}

fn what_we_wrote_is_not_fetched(place: &Place) {
    for length in [0, 1, 1014, 259_584, 700_001] {
        let location = format!("{}/{length}", place.root);
        place.storage().put_cached(&location, noise(length), Durability::Durable).unwrap().wait().unwrap();
        assert_eq!(requests_to_read(place, &location, length), 0);
        let (storage, size) = (place.storage(), length as u64);
        let half = visited(&*storage.open_cached(&location, size).unwrap(), size / 2..size).unwrap();
        assert!(half == noise(length)[length / 2..] && storage.usage().requests == 0);
    }
    let file = &cached_files(place)[0];
    assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(file.parent().unwrap()).unwrap().mode() & 0o777, 0o700);
}

fn a_lookup_fetches_one_block_once(place: &Place) {
    let bytes = noise(5_000_000);
    let location = place.put("index", &bytes);
    for expected in [(1, 64_896), (0, 0)] {
        let storage = place.storage();
        let read = visited(&*storage.open_cached(&location, 5_000_000).unwrap(), 3_000_000..3_000_300).unwrap();
        assert_eq!(read, bytes[3_000_000..3_000_300]);
        assert_eq!((storage.usage().requests, storage.usage().bytes_read), expected);
    }
    assert_eq!(requests_to_read(place, &location, 5_000_000), 1);
}

fn a_long_read_is_kept_from_its_second_time_on(place: &Place) {
    let location = place.put("index", &noise(3_000_000));
    for requests in [1, 1, 0] {
        let storage = place.storage();
        let read = visited(&*storage.open_cached(&location, 3_000_000).unwrap(), 0..2_000_000).unwrap();
        assert!(read == noise(3_000_000)[..2_000_000]);
        assert_eq!(storage.usage().requests, requests);
    }
}

fn damage_is_a_miss(place: &Place) {
    let location = place.put("manifest", &noise(20_000));
    assert_eq!(requests_to_read(place, &location, 20_000), 1);
    let damages: [fn(&mut Vec<u8>); 5] = [
        |file| file[9000] ^= 1,
        |file| file[0] ^= 1,
        |file| file[4096..8192].fill(0),
        |file| file.truncate(15_000),
        |file| file.copy_within(2048..3072, 1024),
    ];
    for damage in damages {
        let path = &cached_files(place)[0];
        let mut file = fs::read(path).unwrap();
        damage(&mut file);
        fs::write(path, file).unwrap();
        assert_eq!([1, 0], [(); 2].map(|()| requests_to_read(place, &location, 20_000)));
    }
}

fn a_wrong_size_poisons_nothing(place: &Place) {
    let (storage, location) = (place.storage(), place.put("f", &noise(900)));
    visited(&*storage.open_cached(&location, 500).unwrap(), 0..100).unwrap();
    let read = visited(&*storage.open_cached(&location, 900).unwrap(), 450..550).unwrap();
    assert_eq!(read, noise(900)[450..550]);
}

fn deleted_and_forgotten_files_are_gone(place: &Place) {
    let (storage, location) = (place.storage(), place.put("f", &noise(10)));
    requests_to_read(place, &location, 10);
    storage.forget_cached(&location);
    assert_eq!(requests_to_read(place, &location, 10), 1);
    storage.delete(std::slice::from_ref(&location)).unwrap();
    assert_eq!(storage.read_cached(&location).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn the_oldest_files_make_room() {
    let Some(place) = Place::minio().map(|place| place.with("KEYBERG_CACHE_SIZE", "1MiB")) else { return };
    let location = |number| format!("{}/{number}", place.root);
    for number in 0..40 {
        place.storage().put_cached(&location(number), noise(100_000), Durability::Durable).unwrap().wait().unwrap();
        let used: u64 = cached_files(&place).iter().map(|file| fs::metadata(file).unwrap().blocks() * 512).sum();
        assert!(used <= 1 << 20, "{used}");
    }
    assert_eq!([39, 0].map(|number| requests_to_read(&place, &location(number), 100_000)), [0, 1]);
}

#[test]
fn a_cache_that_is_off_or_unwritable_only_costs_requests() {
    for (setting, value) in [("KEYBERG_CACHE_SIZE", "0"), ("KEYBERG_CACHE_DIR", "/dev/null/cache")] {
        let Some(place) = Place::minio().map(|place| place.with(setting, value)) else { return };
        let (storage, location) = (place.storage(), format!("{}/f", place.root));
        storage.put_cached(&location, noise(99), Durability::Durable).unwrap().wait().unwrap();
        assert_eq!(requests_to_read(&place, &location, 99), 1);
        assert_eq!(storage.open_cached(&location, 99).unwrap().read_ranges(&[0..1, 0..99]).unwrap()[1], noise(99));
        assert!(!place.scratch.path().join("cache").exists());
    }
}
