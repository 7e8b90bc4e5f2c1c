//! The rows of one row group, by column, before they are encoded.

use crate::export::fields::{self, Field, Value, Visitor};
use crate::model::{Detail, Direction, Event};

const MAX_ROWS: usize = 64 << 10;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// A column of one batch. Most are null throughout, and then cost nothing.
#[derive(Clone, Default)]
pub struct Column {
    /// For text, where each value lies in `text`: see [`Self::span`].
    pub values: Vec<i64>,
    /// 1 for each row that has a value. Nulls at the end are left out.
    pub present: Vec<i16>,
    pub text: Vec<u8>,
}

impl Column {
    pub fn span(value: i64) -> std::ops::Range<usize> {
        (value >> 32) as usize..value as u32 as usize
    }

    /// Whether all `rows` are null, or all hold the same single value.
    pub fn is_uniform(&self, rows: usize) -> bool {
        let Some(first) = self.values.first() else { return true };
        self.values.len() == rows && self.values.iter().all(|value| value == first)
    }

    #[inline(always)]
    fn mark(&mut self, row: usize) {
        if self.present.len() < row {
            self.present.resize(row, 0);
        }
        self.present.push(1);
    }

    /// Takes what was appended to `text` from `start` as a value.
    #[inline(always)]
    fn end_text(&mut self, start: usize) -> usize {
        self.values.push(((start as i64) << 32) | self.text.len() as i64);
        self.text.len() - start
    }

    #[inline(always)]
    fn push_text(&mut self, text: &str) -> usize {
        if let Some(&last) = self.values.last().filter(|&&last| self.text[Self::span(last)] == *text.as_bytes()) {
            self.values.push(last);
            return 0;
        }
        let start = self.text.len();
        self.text.extend_from_slice(text.as_bytes());
        self.end_text(start)
    }
}

pub struct Batch {
    pub kind: &'static str,
    pub rows: usize,
    /// By [`Field`].
    pub columns: Vec<Column>,
    text_bytes: usize,
}

impl Batch {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, rows: 0, columns: vec![Column::default(); Field::ALL.len()], text_bytes: 0 }
    }

    #[inline]
    pub fn push(&mut self, event: &Event) {
        fields::visit_common(event, self);
        fields::visit_detail(event, self);
        // Every row gets a name to group by.
        match event.detail {
            Detail::Api(_) | Detail::Kernel(_) | Detail::Marker(_) | Detail::Counter(_) => {}
            Detail::Copy(copy) => self.field(Field::Name, Direction::of(copy).name().into()),
            Detail::Driver { event, .. } => self.field(Field::Name, event.name().into()),
            _ => self.field(Field::Name, event.kind().into()),
        }
        self.rows += 1;
    }

    pub fn bytes(&self) -> usize {
        let numbers = self.columns.iter().map(|column| size_of_val(&*column.values) + size_of_val(&*column.present));
        self.text_bytes + numbers.sum::<usize>()
    }

    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.text_bytes >= MAX_TEXT_BYTES
    }

    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        for Column { values, present, text } in &mut self.columns {
            values.clear();
            present.clear();
            text.clear();
        }
        (self.rows, self.text_bytes) = (0, 0);
    }
}

impl Visitor for Batch {
    #[inline(always)]
    fn field(&mut self, field: Field, value: Value) {
        let column = &mut self.columns[field as usize];
        match value {
            Value::Null => return,
            Value::Bool(flag) => column.values.push(flag.into()),
            Value::Unsigned(number) => column.values.push(number as i64),
            Value::Signed(number) => column.values.push(number),
            Value::Dimensions(sizes) => column.values.extend(sizes.map(i64::from)),
            Value::Text(text) => self.text_bytes += column.push_text(text),
            Value::Arguments(_) => {
                let start = column.text.len();
                fields::write_json(value, &mut column.text);
                self.text_bytes += column.end_text(start);
            }
        }
        column.mark(self.rows);
    }
}
