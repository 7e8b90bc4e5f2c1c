//! Turns a batch's columns into Parquet column chunks.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::batch::Column;
use crate::export::fields::{Field, Type};

pub type Chunk = (Bytes, ColumnCloseResult);

/// Differences of these are both smaller and quicker than a dictionary.
const RISING: [Field; 6] =
    [Field::StartNs, Field::EndNs, Field::SubmitNs, Field::CorrelationId, Field::ParentId, Field::Id];

/// Those whose ranges let an engine skip row groups. Finding a range costs as much as encoding.
const FILTERED: [Field; 3] = [Field::StartNs, Field::Pid, Field::Rank];
/// More than a batch's text, since past its dictionary a column spells out each long name every time.
const DICTIONARY_BYTES: usize = 32 << 20;

/// Every file has every column, so that engines need not merge schemas.
pub struct Encoder {
    pub schema: SchemaDescriptor,
    pub properties: WriterPropertiesPtr,
}

impl Encoder {
    pub fn new() -> Result<Self> {
        let columns: String = Field::ALL.iter().map(|&field| declaration(field)).collect();
        let schema = SchemaDescriptor::new(Arc::new(parse_message_type(&format!("message record {{ {columns} }}"))?));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(usize::MAX)
            .set_write_batch_size(8 << 10);
        for (field, column) in Field::ALL.iter().zip(schema.columns()) {
            let path = || column.path().clone();
            if RISING.contains(field) {
                properties = properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
            }
            if RISING.contains(field) || matches!(field, Field::Args | Field::Result) {
                properties = properties.set_column_dictionary_enabled(path(), false);
            }
            if FILTERED.contains(field) {
                properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
            }
        }
        Ok(Self { schema, properties: Arc::new(properties.build()) })
    }

    pub fn encode(&self, field: Field, column: &mut Column, rows: usize) -> Result<Chunk> {
        column.present.resize(rows, 0);
        let (values, present) = (&column.values, Some(&*column.present));
        let mut sink = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut sink));
        let mut writer = get_column_writer(self.schema.column(field as usize), self.properties.clone(), pages);
        match &mut writer {
            ColumnWriter::BoolColumnWriter(writer) => {
                writer.write_batch(&values.iter().map(|&value| value != 0).collect::<Vec<_>>(), present, None)
            }
            ColumnWriter::Int64ColumnWriter(writer) if field.value_type() == Type::Dimensions => {
                let levels = column.present.iter().flat_map(|&is_present| match is_present {
                    0 => &[(0, 0)][..],
                    _ => &[(2, 0), (2, 1), (2, 1)],
                });
                let (definitions, repetitions): (Vec<i16>, Vec<i16>) = levels.copied().unzip();
                writer.write_batch(values, Some(&definitions), Some(&repetitions))
            }
            ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(values, present, None),
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let text = Bytes::copy_from_slice(&column.text);
                let texts: Vec<ByteArray> =
                    values.iter().map(|&value| text.slice(Column::span(value)).into()).collect();
                writer.write_batch(&texts, present, None)
            }
            _ => unreachable!("the schema has no other type"),
        }?;
        let closed = writer.close()?;
        Ok((sink.into_inner()?.into(), closed))
    }
}

fn declaration(field: Field) -> String {
    let name = field.name();
    match field.value_type() {
        Type::Bool => format!("optional boolean {name};"),
        Type::Integer => format!("optional int64 {name};"),
        Type::Unsigned | Type::Address => format!("optional int64 {name} (INTEGER(64, false));"),
        Type::Text | Type::Arguments => format!("optional binary {name} (STRING);"),
        Type::Dimensions => {
            format!("optional group {name} (LIST) {{ repeated group list {{ required int64 element; }} }}")
        }
    }
}
