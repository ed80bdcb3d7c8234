//! Iterates over a table's rows in order of draft, one page per read transaction.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    domain::{DraftId, Event, Result},
    store::{ReadTransaction, Store, StoreResult, StoredRevision},
};

/// Small enough that a read from a cold disk does not time out.
pub const PAGE_SIZE: i64 = 250;

/// A draft's id, and a revision number or an event id.
pub type RowKey = (DraftId, i64);

pub trait Row: Sized + Send + 'static {
    fn key(&self) -> RowKey;
    fn load_page(transaction: &mut ReadTransaction<'_>, after: RowKey) -> StoreResult<Vec<Self>>;
}

impl Row for StoredRevision {
    fn key(&self) -> RowKey {
        (self.draft_id.clone(), self.head.revision.get())
    }

    fn load_page(
        transaction: &mut ReadTransaction<'_>,
        (id, number): RowKey,
    ) -> StoreResult<Vec<Self>> {
        transaction.list_revisions_after((&id, number.into()), PAGE_SIZE)
    }
}

impl Row for Event {
    fn key(&self) -> RowKey {
        (self.draft_id.clone().unwrap_or_default(), self.id.get())
    }

    fn load_page(
        transaction: &mut ReadTransaction<'_>,
        (id, number): RowKey,
    ) -> StoreResult<Vec<Self>> {
        transaction.list_events_after(&id, number.into(), PAGE_SIZE)
    }
}

pub struct Cursor<'a, T> {
    store: &'a Arc<Store>,
    position: RowKey,
    buffer: VecDeque<T>,
    is_at_end: bool,
}

impl<'a, T: Row> Cursor<'a, T> {
    pub fn new(store: &'a Arc<Store>) -> Self {
        Self { store, position: RowKey::default(), buffer: VecDeque::new(), is_at_end: false }
    }

    pub async fn next_if(&mut self, predicate: impl Fn(&RowKey) -> bool) -> Result<Option<T>> {
        if self.buffer.is_empty() && !self.is_at_end {
            let after = self.position.clone();
            self.buffer = self.store.read(|store| T::load_page(store, after)).await?.into();
            self.is_at_end = self.buffer.is_empty();
        }
        let row = self.buffer.pop_front_if(|row| predicate(&row.key()));
        if let Some(row) = &row {
            self.position = row.key();
        }
        Ok(row)
    }

    pub fn skip_through(&mut self, key: RowKey) {
        while self.buffer.pop_front_if(|row| row.key() <= key).is_some() {}
        self.position = key;
    }

    pub fn clear_buffer(&mut self) {
        self.buffer.clear();
        self.is_at_end = false;
    }
}
