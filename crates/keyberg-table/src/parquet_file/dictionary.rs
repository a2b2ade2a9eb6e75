//! The distinct values of a column chunk, and each row's number among them.

use std::iter::repeat_n;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::values::Value;

const SAMPLE: usize = 1024;

pub(super) struct Dictionary<T> {
    pub distinct: Vec<T>,
    pub codes: Vec<u32>,
}

impl<T: Value> Dictionary<T> {
    /// Gives up as soon as it is clear that most values are distinct.
    pub fn build(values: &[T], most_bytes: usize) -> Option<Self> {
        // Among s values out of d, about s²/2d are repeats. Fewer than this means that d is above half of all.
        let repeats_needed = (SAMPLE * SAMPLE / values.len().max(1)).clamp(1, SAMPLE / 8);
        // Sorted rows, and those that repeat their parent's columns, need one lookup for each run.
        let sample = &values[..values.len().min(SAMPLE)];
        let has_runs = sample.chunk_by(T::same).count() * 2 < sample.len();
        let (mut known, mut codes) = (Known::new(values.len().min(4 * SAMPLE)), Vec::with_capacity(values.len()));
        for (step, stretch) in values.chunks(SAMPLE).enumerate() {
            match has_runs {
                true => {
                    stretch.chunk_by(T::same).for_each(|run| codes.extend(repeat_n(known.code(&run[0]), run.len())))
                }
                false => codes.extend(stretch.iter().map(|value| known.code(value))),
            }
            let count = known.distinct.len();
            let unpromising = step == 0 && values.len() > SAMPLE && SAMPLE - count < repeats_needed;
            if unpromising || known.bytes > most_bytes || count * 5 > values.len() * 3 {
                return None;
            }
            if step == 0 && count > SAMPLE / 8 {
                // Many more are to come, and growing by steps would hash each of them again and again.
                known.reserve((values.len() * count / SAMPLE).min(values.len() * 3 / 5));
            }
        }
        (!values.is_empty()).then_some(Self { distinct: known.distinct, codes })
    }

    /// The range of the values with these codes, looking at each distinct one once.
    pub fn range(&self, codes: &[u32]) -> Option<(T, T)> {
        let mut used = vec![false; self.distinct.len()];
        codes.iter().for_each(|&code| used[code as usize] = true);
        T::range(&self.distinct.iter().zip(used).filter(|(_, used)| *used).map(|(value, _)| *value).collect::<Vec<_>>())
    }
}

/// The values seen so far.
struct Known<T> {
    distinct: Vec<T>,
    /// Their size in a dictionary page.
    bytes: usize,
    codes: HashTable<u32>,
    state: RandomState,
}

impl<T: Value> Known<T> {
    fn new(capacity: usize) -> Self {
        Self {
            distinct: Vec::new(),
            bytes: 0,
            codes: HashTable::with_capacity(capacity),
            state: RandomState::default(),
        }
    }

    fn reserve(&mut self, more: usize) {
        self.codes.reserve(more, |&code| self.distinct[code as usize].hash(&self.state));
        self.distinct.reserve(more);
    }

    #[inline(always)]
    fn code(&mut self, value: &T) -> u32 {
        let Self { distinct, bytes, codes, state } = self;
        let is_same = |&code: &u32| distinct[code as usize].same(value);
        match codes.entry(value.hash(state), is_same, |&code| distinct[code as usize].hash(state)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(slot) => {
                *bytes += value.plain_size();
                distinct.push(*value);
                *slot.insert(distinct.len() as u32 - 1).get()
            }
        }
    }
}
