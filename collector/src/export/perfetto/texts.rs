//! Interning: a text is defined in the first packet that needs it, and is a number from then on.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::wire::Wire;
use crate::export::fields::Field;

const ID_FIELD: u64 = 1;
const TEXT_FIELD: u64 = 2;
/// Passing texts are remembered in this many places. One that was pushed out is defined again.
const PLACES: usize = 4096;
const MAX_REMEMBERED_BYTES: usize = 16 << 10;

/// The field of `InternedData` that defines a text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Categories = 1,
    Names = 2,
    AnnotationNames = 3,
    Strings = 29,
}

#[derive(Clone, Copy)]
pub enum Text<'a> {
    /// Stays where it is for the whole export, so its address identifies it.
    Lasting(&'a str),
    Passing(&'a str),
}

pub struct Texts {
    /// The `InternedData` that the next packet must carry.
    pub definitions: Wire,
    last_id: u64,
    lasting: FxHashMap<(Table, usize, usize), u64>,
    passing: Vec<(Option<Table>, String, u64)>,
}

impl Texts {
    pub fn new() -> Self {
        let passing = vec![(None, String::new(), 0); PLACES];
        let mut texts = Self { definitions: Wire::default(), last_id: 0, lasting: FxHashMap::default(), passing };
        for field in Field::ALL {
            texts.define(Table::AnnotationNames, field.name());
        }
        texts
    }

    #[inline(always)]
    pub fn field_id(field: Field) -> u64 {
        field as u64 + 1
    }

    #[inline(always)]
    pub fn id(&mut self, table: Table, text: Text) -> u64 {
        match text {
            Text::Lasting(text) => {
                let key = (table, text.as_ptr().addr(), text.len());
                self.lasting.get(&key).copied().unwrap_or_else(|| {
                    let id = self.define(table, text);
                    *self.lasting.entry(key).or_insert(id)
                })
            }
            Text::Passing(text) => self.passing_id(table, text),
        }
    }

    fn passing_id(&mut self, table: Table, text: &str) -> u64 {
        let place = FxBuildHasher.hash_one((table, text)) as usize % PLACES;
        let (known_table, known, id) = &self.passing[place];
        if *known_table == Some(table) && known == text {
            return *id;
        }
        let id = self.define(table, text);
        if text.len() <= MAX_REMEMBERED_BYTES {
            let remembered = &mut self.passing[place];
            (remembered.0, remembered.2) = (Some(table), id);
            text.clone_into(&mut remembered.1);
        }
        id
    }

    #[inline(never)]
    fn define(&mut self, table: Table, text: &str) -> u64 {
        self.last_id += 1;
        self.definitions.message(table as u64, |wire| {
            wire.number(ID_FIELD, self.last_id);
            wire.text(TEXT_FIELD, text);
        });
        self.last_id
    }
}
