//! Drops the rows of a hot key that cannot count, before they are sorted.
//!
//! All entries of a key fall in one slice, so a key with most of a batch's rows would outgrow any memory limit.

use super::Entry;

/// Replaces entries of one key by their `survivor`, where they are near each other. They come in input order.
pub(super) fn thin(entries: &mut Vec<Entry>, survivor: impl Fn(&Entry, &Entry) -> Option<Entry>) {
    const SLOTS: usize = 2 << 10;
    // For the last key that fell in each slot, where its entry is.
    let (mut places, mut kept) = ([u32::MAX; SLOTS], 0);
    for next in 0..entries.len() {
        let entry = entries[next];
        let place = &mut places[entry.key[1] as usize % SLOTS];
        let earlier = entries.get(*place as usize).filter(|earlier| earlier.key == entry.key);
        match earlier.and_then(|earlier| survivor(earlier, &entry)) {
            Some(survivor) => entries[*place as usize] = survivor,
            None => (entries[kept], *place, kept) = (entry, kept as u32, kept + 1),
        }
    }
    entries.truncate(kept);
}
