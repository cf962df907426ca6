//! Maps and sets as sorted vectors, for tables with an entry per library.
//!
//! A process's first open pays a page fault for each piece of code and heap that it touches, and
//! every instance of a B-tree brings much of both. Ids only grow, so most insertions are pushes.
#![forbid(unsafe_code)]

use alloc::vec::Vec;

#[derive(Clone)]
pub struct Map<K, V>(Vec<(K, V)>);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> Map<K, V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entries(&self) -> &[(K, V)] {
        &self.0
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }
}

impl<K: Ord + Copy, V> Map<K, V> {
    #[inline]
    fn position(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by_key(key, |entry| entry.0)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.position(key).is_ok()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.position(key).ok().map(|position| &self.0[position].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.position(key)
            .ok()
            .map(|position| &mut self.0[position].1)
    }

    /// The entries up to and including `key`, and those after it.
    #[inline]
    pub fn split(&self, key: K) -> [&[(K, V)]; 2] {
        self.0
            .split_at(self.0.partition_point(|entry| entry.0 <= key))
            .into()
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.position(&key) {
            Ok(position) => return Some(core::mem::replace(&mut self.0[position].1, value)),
            Err(position) => self.0.insert(position, (key, value)),
        }
        None
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let position = self.position(&key).unwrap_or_else(|position| {
            self.0.insert(position, (key, make()));
            position
        });
        &mut self.0[position].1
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.position(key)
            .ok()
            .map(|position| self.0.remove(position).1)
    }
}

impl<K: Ord + Copy, V> core::ops::Index<&K> for Map<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        self.get(key).expect("the key is in the map")
    }
}

#[derive(Clone)]
pub struct Set<T>(Map<T, ()>);

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Set<T> {
    pub const fn new() -> Self {
        Self(Map::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Ord + Copy> Set<T> {
    pub fn contains(&self, item: &T) -> bool {
        self.0.contains_key(item)
    }

    /// Whether it was new.
    pub fn insert(&mut self, item: T) -> bool {
        self.0.insert(item, ()).is_none()
    }

    /// Whether it was there.
    pub fn remove(&mut self, item: &T) -> bool {
        self.0.remove(item).is_some()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> {
        self.0.entries().iter().map(|entry| entry.0)
    }
}

impl<T: Ord + Copy> FromIterator<T> for Set<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut set = Self::new();
        items.into_iter().for_each(|item| _ = set.insert(item));
        set
    }
}
